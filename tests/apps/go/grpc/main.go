// Without arguments, a gRPC server on $PORT that has no signal handler. With URLs, clients that make unary
// and streaming calls until standard input ends, and then print their answers and losses as ../clients does.
package main

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/url"
	"os"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1alpha"
)

type tally struct {
	Answered int      `json:"answered"`
	Lost     []string `json:"lost"`
}

func serve() {
	listener, err := net.Listen("tcp", ":"+os.Getenv("PORT"))
	if err != nil {
		log.Fatal(err)
	}
	server := grpc.NewServer()
	healthpb.RegisterHealthServer(server, health.NewServer())
	reflection.Register(server)
	log.Fatal(server.Serve(listener))
}

// One unary call, then three exchanges on a stream in both directions.
func call(channel *grpc.ClientConn) error {
	limit, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	if _, err := healthpb.NewHealthClient(channel).Check(limit, &healthpb.HealthCheckRequest{}); err != nil {
		return err
	}
	stream, err := reflectionpb.NewServerReflectionClient(channel).ServerReflectionInfo(limit)
	list := &reflectionpb.ServerReflectionRequest_ListServices{}
	for i := 0; i < 3 && err == nil; i++ {
		if err = stream.Send(&reflectionpb.ServerReflectionRequest{MessageRequest: list}); err == nil {
			time.Sleep(5 * time.Millisecond)
			_, err = stream.Recv()
		}
	}
	if err != nil {
		return err
	}
	stream.CloseSend()
	if _, err = stream.Recv(); err != io.EOF {
		return err
	}
	return nil
}

func run(target *url.URL, count *tally, done context.Context) {
	security := grpc.WithInsecure()
	if target.Scheme == "https" {
		security = grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{InsecureSkipVerify: true}))
	}
	channel, err := grpc.Dial(target.Host, security, grpc.WithDisableRetry())
	if err != nil {
		log.Fatal(err)
	}
	for ; done.Err() == nil; time.Sleep(5 * time.Millisecond) {
		if err := call(channel); err != nil {
			count.Lost = append(count.Lost, err.Error())
		} else {
			count.Answered++
		}
	}
}

func main() {
	if len(os.Args) == 1 {
		serve()
	}
	tallies := map[string]*tally{}
	done, finish := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for _, argument := range os.Args[1:] {
		target, _ := url.Parse(argument)
		count := &tally{Lost: []string{}}
		tallies["grpc "+target.Scheme] = count
		running.Add(1)
		go func() {
			defer running.Done()
			run(target, count, done)
		}()
	}
	io.Copy(io.Discard, os.Stdin)
	finish()
	running.Wait()
	json.NewEncoder(os.Stdout).Encode(tallies)
}
