// A keep-alive load whose connections outlast each measurement, so that none includes a TLS handshake.
//
// The arguments are a URL and a number of connections. For each number on standard input, it sends that many
// requests on every connection, and then prints a line. It exits at the first request that fails.
package main

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"sync"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func client(target *url.URL, bursts <-chan int, running *sync.WaitGroup) {
	connection, err := net.Dial("tcp", target.Host)
	check(err)
	if target.Scheme == "https" {
		connection = tls.Client(connection, &tls.Config{InsecureSkipVerify: true})
	}
	reader := bufio.NewReader(connection)
	request := []byte("GET " + target.RequestURI() + " HTTP/1.1\r\nHost: " + target.Host + "\r\n\r\n")
	for count := range bursts {
		for ; count > 0; count-- {
			_, err = connection.Write(request)
			check(err)
			response, err := http.ReadResponse(reader, nil)
			check(err)
			_, err = io.Copy(io.Discard, response.Body)
			check(err)
			if response.StatusCode != 200 {
				log.Fatal(response.Status)
			}
		}
		running.Done()
	}
}

func main() {
	target, err := url.Parse(os.Args[1])
	check(err)
	connections, err := strconv.Atoi(os.Args[2])
	check(err)
	var running sync.WaitGroup
	clients := make([]chan int, connections)
	for i := range clients {
		clients[i] = make(chan int, 1)
		go client(target, clients[i], &running)
	}
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		count, err := strconv.Atoi(input.Text())
		check(err)
		running.Add(connections)
		for _, bursts := range clients {
			bursts <- count
		}
		running.Wait()
		fmt.Println("done")
	}
}
