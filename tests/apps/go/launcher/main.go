// A task runner: `launcher NAME` runs NAME.js with Node. It has an HTTP client, as many do, but no server.
package main

import (
	"log"
	"net/http"
	"os"
	"os/exec"
	"syscall"
)

func main() {
	if url := os.Getenv("NOTIFY_URL"); url != "" {
		http.Get(url)
	}
	node, err := exec.LookPath("node")
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(syscall.Exec(node, []string{"node", os.Args[1] + ".js"}, os.Environ()))
}
