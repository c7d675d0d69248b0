// Goroutines that call malloc through cgo, garbage, and a child process.
package main

// #include <stdlib.h>
import "C"

import (
	"fmt"
	"os/exec"
)

func work(seed int, results chan<- int) {
	sum := 0
	for i := 0; i < 300000; i++ {
		block := C.malloc(C.size_t(16 + i%500))
		sum += len(fmt.Sprint(i * seed))
		C.free(block)
	}
	results <- sum
}

func main() {
	results := make(chan int)
	for seed := 1; seed <= 8; seed++ {
		go work(seed, results)
	}
	sum := 0
	for seed := 1; seed <= 8; seed++ {
		sum += <-results
	}
	fmt.Println(sum, exec.Command("sh", "-c", "exit 3").Run())
}
