// An ordinary server: it binds $PORT, and has no signal handler.
//
// HOST is the interface to bind, DELAY the time it takes to start, and GREETING makes it a TCP echo server
// that first sends that text. With CERT and KEY it does its own TLS.
package main

import (
	"crypto/sha1"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"
)

func pause(r *http.Request) {
	wait, _ := time.ParseDuration(r.URL.Query().Get("wait"))
	select {
	case <-time.After(wait):
	case <-r.Context().Done():
	}
}

// Notes the request in a file that all workers share.
func record(r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	file, err := os.OpenFile("delivered", os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o666)
	if err != nil {
		log.Fatal(err)
	}
	defer file.Close()
	fmt.Fprintf(file, "%s %s\n", r.Method, body)
}

func routes() {
	http.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		io.Copy(io.Discard, r.Body)
		pause(r)
		fmt.Fprintln(w, os.Getenv("KUME_SERVICE"), os.Getpid())
	})
	http.HandleFunc("/record", func(w http.ResponseWriter, r *http.Request) { record(r); pause(r) })
	http.HandleFunc("/crash", func(w http.ResponseWriter, r *http.Request) { record(r); os.Exit(1) })
	http.HandleFunc("/fail", func(w http.ResponseWriter, r *http.Request) { w.WriteHeader(500) })
	http.HandleFunc("/headers", func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Host", r.Host)
		json.NewEncoder(w).Encode(r.Header)
	})
	http.HandleFunc("/echo", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		w.Write(body)
	})
	http.HandleFunc("/events", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, "data: first\n\n")
		w.(http.Flusher).Flush()
		pause(r)
		fmt.Fprint(w, "data: last\n\n")
	})
	http.HandleFunc("/socket", func(w http.ResponseWriter, r *http.Request) {
		connection, buffered, _ := w.(http.Hijacker).Hijack()
		defer connection.Close()
		accept := sha1.Sum([]byte(r.Header.Get("Sec-WebSocket-Key") + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"))
		fmt.Fprint(connection, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n",
			"Sec-WebSocket-Accept: ", base64.StdEncoding.EncodeToString(accept[:]), "\r\n\r\n")
		io.Copy(connection, buffered)
	})
}

func echo(listener net.Listener, greeting string) {
	for {
		connection, err := listener.Accept()
		if err != nil {
			log.Fatal(err)
		}
		go func() {
			defer connection.Close()
			io.WriteString(connection, greeting)
			io.Copy(connection, connection)
		}()
	}
}

func main() {
	delay, _ := time.ParseDuration(os.Getenv("DELAY"))
	time.Sleep(delay)
	port := os.Getenv("PORT")
	if len(os.Args) > 1 {
		port = os.Args[1]
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(os.Getenv("HOST"), port))
	if err != nil {
		log.Fatal(err)
	}
	if greeting, set := os.LookupEnv("GREETING"); set {
		echo(listener, greeting)
	}
	routes()
	if cert := os.Getenv("CERT"); cert != "" {
		log.Fatal(http.ServeTLS(listener, nil, cert, os.Getenv("KEY")))
	}
	log.Fatal(http.Serve(listener, nil))
}
