// A server that takes its socket by activation, and finishes what it has accepted before it exits.
package main

import (
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// How long idle connections are kept after SIGTERM. It must stay below the service's stop_timeout.
const idleGrace = 20 * time.Second

func hello(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") }

func main() {
	inherited := os.NewFile(3, "listener")
	listener, err := net.FileListener(inherited)
	if err != nil {
		log.Fatal(err)
	}
	inherited.Close()

	var open sync.WaitGroup
	var draining atomic.Bool
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if draining.Load() {
				w.Header().Set("Connection", "close")
			}
			hello(w, r)
		}),
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				open.Add(1)
			case http.StateClosed, http.StateHijacked:
				open.Done()
			}
		},
	}

	// Closing the listener ends Serve, and leaves what is queued to the other workers.
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM)
	go func() {
		<-stop
		draining.Store(true)
		listener.Close()
	}()

	if supervisor, err := net.Dial("unixgram", os.Getenv("NOTIFY_SOCKET")); err == nil {
		fmt.Fprint(supervisor, "READY=1")
		supervisor.Close()
	}
	if err := server.Serve(listener); !draining.Load() {
		log.Fatal(err)
	}

	// Shutdown and SetKeepAlivesEnabled(false) close idle connections at once, which loses any request that
	// is on its way. So each connection first gets time to end with an answer that says "Connection: close".
	time.AfterFunc(idleGrace, func() { server.SetKeepAlivesEnabled(false) })
	open.Wait()
}
