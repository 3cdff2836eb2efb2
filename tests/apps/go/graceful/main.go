// tests/bench/apps/graceful.js, in Go.
package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func listen() (net.Listener, error) {
	if os.Getenv("LISTEN_FDS") != "" {
		return net.FileListener(os.NewFile(3, "socket"))
	}
	if os.Getenv("SUPERVISOR_ENABLED") != "" {
		return net.FileListener(os.Stdin)
	}
	return net.Listen("tcp", "127.0.0.1:"+os.Getenv("PORT"))
}

func main() {
	release, _ := os.ReadFile("RELEASE")
	if string(release) == "crashing" {
		log.Fatal("this release crashes")
	}
	listener, err := listen()
	if err != nil {
		log.Fatal(err)
	}
	server := http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(15 * time.Millisecond)
		if string(release) == "failing" {
			w.WriteHeader(500)
		}
		fmt.Fprint(w, string(release))
	})}
	stop, _ := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	go server.Serve(listener)
	os.WriteFile(fmt.Sprint("/run/workers/", os.Getpid()), nil, 0o644)
	<-stop.Done()
	server.Shutdown(context.Background())
}
