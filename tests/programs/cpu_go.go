// Uses CPU time in goroutines that allocate, grow their stacks and make system calls.
package main

import (
	"fmt"
	"sort"
	"sync"
	"syscall"
)

func cpuSeconds() float64 {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}

//go:noinline
func sortWords() int {
	words := make([]string, 0)
	for i := 0; i < 5000; i++ {
		words = append(words, fmt.Sprint("word", i*7919%5000))
	}
	sort.Strings(words)
	return len(words)
}

//go:noinline
func worker(done *sync.WaitGroup) {
	for cpuSeconds() < 1 {
		sortWords()
	}
	done.Done()
}

func main() {
	var done sync.WaitGroup
	done.Add(2)
	go worker(&done)
	go worker(&done)
	done.Wait()
}
