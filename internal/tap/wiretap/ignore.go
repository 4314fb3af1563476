package wiretap

// ignores reports whether an exchange or queue is one whose traffic is only forwarded. Such a message still takes
// its place among its channel's unanswered ones, because an answer may cover many, but it has no events.
func (c *connection) ignores(name string) bool {
	return name != "" && c.proxy.options.Ignore != nil && c.proxy.options.Ignore(c.vhost, name)
}

// ignoresRoute takes a publish to the default exchange as one to the queue that it names.
func (c *connection) ignoresRoute(exchange, routingKey string) bool {
	if exchange == "" {
		return c.ignores(routingKey)
	}
	return c.ignores(exchange)
}
