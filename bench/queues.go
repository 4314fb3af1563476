package main

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"
)

// queueRows times the pages that read every queue's health, with 5,000 queues and with a tenth as many.
func queueRows(r *run) {
	paths := []string{"/queues", "/queues?sort=ready&queue=tenant-1*", "/queue?queue=tenant-1", "/", "/stuck", "/metrics", "/api/v1/queues?limit=100"}
	declared, seconds := 0, map[string][]samples{}
	defer func() {
		for i := range declared {
			r.manage(http.MethodDelete, fmt.Sprint("/queues/%2F/tenant-", i), "")
		}
	}()
	for _, queues := range []int{r.count(500), r.count(5000)} {
		for ; declared < queues; declared++ {
			r.manage(http.MethodPut, fmt.Sprint("/queues/%2F/tenant-", declared), `{"durable":true}`)
		}
		data := r.folder()
		s := r.serve(data, launch{flags: []string{"--management", r.node.ManagementURL()}}).signIn()
		for began := time.Now(); strings.Count(string(s.get("/api/v1/queues?health=well&queue=tenant-*")), `"vhost"`) < queues; time.Sleep(time.Second) {
			insist(time.Since(began) < 5*time.Minute, "the %d queues were not all counted", queues)
		}
		for _, path := range paths {
			var taken samples
			for range 20 {
				taken = append(taken, s.timeCall([]string{"GET", path}))
			}
			seconds[path] = append(seconds[path], taken)
		}
		s.stop()
		check(os.RemoveAll(data))
	}
	for _, path := range paths {
		few, many := seconds[path][0], seconds[path][1]
		printRow(fmt.Sprintf("`GET %s` with %s queues", path, whole(float64(declared))), millis(many.median())+"; p95 "+millis(many.p95()),
			"a tenth: "+millis(few.median()), times(many.median()/few.median()), "p95 ≤ 50 ms", verdict(many.p95() <= 0.05))
	}
}
