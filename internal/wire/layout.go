package wire

// The methods that lay out exchanges, queues and bindings, and the one that sets a prefetch.
const (
	ExchangeDeclare   Method = 40<<16 | 10
	ExchangeDeclareOk Method = 40<<16 | 11
	ExchangeDelete    Method = 40<<16 | 20
	ExchangeDeleteOk  Method = 40<<16 | 21
	ExchangeBind      Method = 40<<16 | 30
	ExchangeBindOk    Method = 40<<16 | 31
	ExchangeUnbind    Method = 40<<16 | 40
	ExchangeUnbindOk  Method = 40<<16 | 51
	QueueBind         Method = 50<<16 | 20
	QueueBindOk       Method = 50<<16 | 21
	QueueDelete       Method = 50<<16 | 40
	QueueDeleteOk     Method = 50<<16 | 41
	QueueUnbind       Method = 50<<16 | 50
	QueueUnbindOk     Method = 50<<16 | 51
	BasicQos          Method = classBasic<<16 | 10
)

// Declaration is a request to declare, delete, bind or unbind a queue or an exchange.
type Declaration struct {
	Method Method
	// Name is the queue or exchange, and for a binding its destination.
	Name string
	// Type is a declared exchange's. Source and Key are a binding's.
	Type, Source, Key                               string
	Passive, Durable, Exclusive, AutoDelete, NoWait bool
	// Arguments are left out if they cannot be read.
	Arguments Table
}

// Decode fills m from the frame of such a request.
func (m *Declaration) Decode(f Frame) error {
	c := f.arguments()
	c.take(2)
	*m = Declaration{Method: f.Method(), Name: string(c.short())}
	switch m.Method {
	case ExchangeDelete:
		m.NoWait = c.uint(1)&2 != 0
		return c.err("exchange.delete")
	case QueueDelete:
		m.NoWait = c.uint(1)&4 != 0
		return c.err("queue.delete")
	case ExchangeDeclare:
		m.Type = string(c.short())
		bits := c.uint(1)
		m.Passive, m.Durable, m.AutoDelete, m.NoWait = bits&1 != 0, bits&2 != 0, bits&4 != 0, bits&16 != 0
	case QueueDeclare:
		bits := c.uint(1)
		m.Passive, m.Durable, m.Exclusive, m.AutoDelete, m.NoWait = bits&1 != 0, bits&2 != 0, bits&4 != 0, bits&8 != 0, bits&16 != 0
	default:
		m.Source, m.Key = string(c.short()), string(c.short())
		m.NoWait = m.Method != QueueUnbind && c.uint(1)&1 != 0
	}
	m.Arguments, _ = ParseTable(c.long())
	return c.err("declaration")
}

// Qos is basic.qos.
type Qos struct {
	Prefetch int
	// Global limits the channel as a whole, and not each consumer that it starts later.
	Global bool
}

// Decode fills m from a BasicQos frame.
func (m *Qos) Decode(f Frame) error {
	c := f.arguments()
	c.take(4) // prefetch_size
	*m = Qos{Prefetch: int(c.uint(2)), Global: c.uint(1)&1 != 0}
	return c.err("basic.qos")
}
