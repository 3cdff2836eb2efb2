// Clients that never retry. Go's own would repeat a request whose connection was closed.
//
// Each argument is KIND=URL. They send requests until standard input ends, and then print a line of JSON
// with each one's answers and losses.
package main

import (
	"bufio"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"math/rand"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http2"
)

type tally struct {
	sync.Mutex
	Answered int      `json:"answered"`
	Lost     []string `json:"lost"`
	Worst    float64  `json:"worst"`
}

type client struct {
	kind       string // new, busy, idle, post or h2
	target     *url.URL
	connection net.Conn
	reader     *bufio.Reader
	h2         *http2.ClientConn
}

var serial atomic.Int64

func (c *client) dial() (err error) {
	if c.connection, err = net.Dial("tcp", c.target.Host); err != nil {
		return err
	}
	if c.target.Scheme == "https" {
		protocol := map[bool]string{true: "h2", false: "http/1.1"}[c.kind == "h2"]
		c.connection = tls.Client(c.connection, &tls.Config{InsecureSkipVerify: true, NextProtos: []string{protocol}})
	}
	c.reader = bufio.NewReader(c.connection)
	if c.kind == "h2" {
		c.h2, err = (&http2.Transport{AllowHTTP: true}).NewClientConn(c.connection)
	}
	return err
}

func (c *client) close() {
	if c.connection != nil {
		c.connection.Close()
	}
	c.connection, c.h2 = nil, nil
}

func (c *client) send(request *http.Request) (*http.Response, error) {
	if c.h2 != nil {
		return c.h2.RoundTrip(request)
	}
	if err := request.Write(c.connection); err != nil {
		return nil, err
	}
	return http.ReadResponse(c.reader, request)
}

func (c *client) ask() error {
	if c.h2 != nil && !c.h2.CanTakeNewRequest() {
		c.close()
	}
	if c.connection == nil {
		if err := c.dial(); err != nil {
			return err
		}
	}
	c.connection.SetDeadline(time.Now().Add(30 * time.Second))
	request, _ := http.NewRequest("GET", c.target.String(), nil)
	if c.kind == "post" || c.kind == "idle" {
		request, _ = http.NewRequest("POST", c.target.String(), strings.NewReader(fmt.Sprint(serial.Add(1))))
	}
	request.Close = c.kind == "new"
	response, err := c.send(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if _, err = io.Copy(io.Discard, response.Body); err != nil {
		return err
	}
	if response.StatusCode != 200 {
		return fmt.Errorf("status %d", response.StatusCode)
	}
	if response.Close || request.Close {
		c.close()
	}
	return nil
}

func (c *client) run(count *tally, done <-chan struct{}) {
	for {
		began := time.Now()
		err := c.ask()
		count.Lock()
		if err != nil {
			count.Lost = append(count.Lost, err.Error())
			c.close()
		} else {
			count.Answered++
		}
		if took := time.Since(began).Seconds(); took > count.Worst {
			count.Worst = took
		}
		count.Unlock()
		pause := 10 * time.Millisecond
		if c.kind == "idle" {
			pause = time.Duration(200+rand.Intn(1300)) * time.Millisecond
		}
		select {
		case <-done:
			return
		case <-time.After(pause):
		}
	}
}

func main() {
	tallies, done := map[string]*tally{}, make(chan struct{})
	var running sync.WaitGroup
	for _, argument := range os.Args[1:] {
		kind, address, _ := strings.Cut(argument, "=")
		target, _ := url.Parse(address)
		count := &tally{Lost: []string{}}
		tallies[kind+" "+target.Scheme] = count
		for i := 0; i < 3; i++ {
			running.Add(1)
			go func() {
				defer running.Done()
				(&client{kind: kind, target: target}).run(count, done)
			}()
		}
	}
	io.Copy(io.Discard, os.Stdin)
	close(done)
	running.Wait()
	json.NewEncoder(os.Stdout).Encode(tallies)
}
