package main

import (
	"fmt"
	"math"
	"net/http"
	"runtime"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

type samples []float64

func (s samples) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

func (s samples) p95() float64 {
	return slices.Sorted(slices.Values(s))[int(math.Ceil(0.95*float64(len(s))))-1]
}

func whole(value float64) string { return humanize.Comma(int64(math.Round(value))) }

func millis(seconds float64) string { return fmt.Sprintf("%.1f ms", seconds*1000) }

func micros(seconds float64) string { return fmt.Sprintf("%.1f µs", seconds*1e6) }

func megabytes(bytes float64) string { return fmt.Sprintf("%.0f MB", bytes/1e6) }

func times(ratio float64) string { return fmt.Sprintf("%.2f ×", ratio) }

func verdict(met bool) string {
	if met {
		return "yes"
	}
	return "**no**"
}

func printHeading(r *run) {
	var overview struct {
		Version string `json:"rabbitmq_version"`
	}
	decode(r.manage(http.MethodGet, "/overview", ""), &overview)
	fmt.Printf("RabbitMQ %s, %s on %s/%s, %d cores. Rounds: %d.\n\n",
		overview.Version, runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), r.rounds)
	if r.scale != 1 {
		fmt.Printf("**At scale %g, these figures say nothing about the targets.**\n\n", r.scale)
	}
	printRow("Path", "Tracker", "Beside", "Ratio", "Target", "Met")
	fmt.Println("|---|---|---|---|---|---|")
}

func printRow(path, ours, peer, ratio, target, met string) {
	fmt.Println("|", strings.Join([]string{path, ours, peer, ratio, target, met}, " | "), "|")
}

const noTarget = 0

// printRates compares two rates, whose ratio should be at least target.
func printRates(path string, ours paces, peerName string, peer paces, target float64) {
	ratio, goal, met := ours.rates().median()/peer.rates().median(), "", ""
	if target != noTarget {
		goal, met = fmt.Sprintf("≥ %g ×", target), verdict(ratio >= target)
	}
	printRow(path, ours.String(), peerName+": "+peer.String(), times(ratio), goal, met)
}

// printRate shows a rate that has no peer.
func printRate(path string, ours paces, target float64) {
	goal, met := "", ""
	if target != noTarget {
		goal, met = "≥ "+whole(target)+"/s", verdict(ours.rates().median() >= target)
	}
	printRow(path, ours.String(), "", "", goal, met)
}
