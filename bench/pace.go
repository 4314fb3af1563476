package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

// ticksPerSecond is the unit in which Linux reports processor time.
const ticksPerSecond = 100

// pace is what one trial reached.
type pace struct {
	// rate is messages a second.
	rate float64
	// cpu is the whole machine's processor seconds for each message: the broker's and the clients' too.
	cpu float64
}

// stopwatch counts from when it was made.
type stopwatch struct {
	start time.Time
	busy  float64
}

func startStopwatch() stopwatch { return stopwatch{busy: busySeconds(), start: time.Now()} }

func (s stopwatch) pace(messages int) pace {
	return pace{float64(messages) / time.Since(s.start).Seconds(), (busySeconds() - s.busy) / float64(messages)}
}

func paceOf(messages int, work func()) pace {
	watch := startStopwatch()
	work()
	return watch.pace(messages)
}

// paces are the rounds of one side.
type paces []pace

func (all paces) each(figure func(pace) float64) (s samples) {
	for _, p := range all {
		s = append(s, figure(p))
	}
	return s
}

func (all paces) rates() samples { return all.each(func(p pace) float64 { return p.rate }) }

// String shows the median rate, half the distance between the slowest and fastest rounds, and the median CPU.
func (all paces) String() string {
	rates, cpu := all.rates(), all.each(func(p pace) float64 { return p.cpu })
	return fmt.Sprintf("%s/s ±%.0f%%, %s", whole(rates.median()), 50*(slices.Max(rates)-slices.Min(rates))/rates.median(), micros(cpu.median()))
}

// busySeconds is the time for which the machine's processors have worked.
func busySeconds() float64 {
	var label string
	var user, nice, system, idle, waiting, interrupts, softInterrupts float64
	must(fmt.Sscan(string(must(os.ReadFile("/proc/stat"))), &label, &user, &nice, &system, &idle, &waiting, &interrupts, &softInterrupts))
	return (user + nice + system + interrupts + softInterrupts) / ticksPerSecond
}

// cpuSeconds is the processor time that one process has used, in the kernel too.
func cpuSeconds(process *os.Process) float64 {
	stat := string(must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", process.Pid))))
	fields := strings.Fields(stat[strings.LastIndex(stat, ")")+1:])
	var user, system float64
	must(fmt.Sscan(fields[11]+" "+fields[12], &user, &system))
	return (user + system) / ticksPerSecond
}
