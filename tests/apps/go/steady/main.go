// steady ADDRESS RATE COUNT
//
// Sends COUNT requests at RATE a second, whether or not earlier ones were answered, and never retries. Every
// second one uses a connection that is kept alive. A request is lost unless a whole 200 answer comes within 10 s.
// It prints a line of JSON for each: when it was sent and when it ended, in Unix time, and its body, or null if lost.
package main

import (
	"bufio"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"syscall"
	"time"
)

const patience = 10 * time.Second

var idle = make(chan *net.TCPConn, 1000)

// As a connection pool does, it looks before reusing: a close that has already arrived loses nothing.
func isOpen(connection *net.TCPConn) bool {
	raw, err := connection.SyscallConn()
	if err == nil {
		raw.Control(func(fd uintptr) {
			_, _, err = syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK|syscall.MSG_DONTWAIT)
		})
	}
	return err == syscall.EAGAIN
}

func connect(address string, keepAlive bool) (*net.TCPConn, error) {
	for keepAlive {
		select {
		case connection := <-idle:
			if isOpen(connection) {
				return connection, nil
			}
			connection.Close()
		default:
			keepAlive = false
		}
	}
	connection, err := net.DialTimeout("tcp", address, patience)
	if err != nil {
		return nil, err
	}
	return connection.(*net.TCPConn), nil
}

func ask(address string, keepAlive bool) any {
	deadline := time.Now().Add(patience)
	connection, err := connect(address, keepAlive)
	if err != nil {
		return nil
	}
	connection.SetDeadline(deadline)
	request, _ := http.NewRequest("GET", "http://"+address, nil)
	request.Close = !keepAlive
	request.Write(connection)
	var body []byte
	response, err := http.ReadResponse(bufio.NewReader(connection), request)
	if err == nil {
		body, err = io.ReadAll(response.Body)
	}
	if err == nil && keepAlive && !response.Close {
		idle <- connection
	} else {
		connection.Close()
	}
	if err != nil || response.StatusCode != 200 {
		return nil
	}
	return string(body)
}

func now() float64 { return float64(time.Now().UnixMicro()) / 1e6 }

func main() {
	rate, _ := strconv.Atoi(os.Args[2])
	count, _ := strconv.Atoi(os.Args[3])
	outcomes, began := make(chan map[string]any, count), time.Now()
	for number := 0; number < count; number++ {
		time.Sleep(time.Until(began.Add(time.Duration(number) * time.Second / time.Duration(rate))))
		go func(keepAlive bool) {
			sent := now()
			body := ask(os.Args[1], keepAlive)
			outcomes <- map[string]any{"sent": sent, "ended": now(), "body": body}
		}(number%2 == 1)
	}
	for ; count > 0; count-- {
		json.NewEncoder(os.Stdout).Encode(<-outcomes)
	}
}
