// The soak's site, in Go. releases.py says what it must do. It has no signal handler.
package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

func main() {
	fault, _ := os.ReadFile("go.fault")
	if string(fault) == "crash" {
		log.Fatal("this release cannot start")
	}
	dir, _ := os.Readlink("/proc/self/cwd")
	http.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		uploaded, _ := io.Copy(io.Discard, r.Body)
		fmt.Println("served", r.URL.Query().Get("id"))
		if len(fault) > 0 {
			w.WriteHeader(500)
		}
		padding, _ := strconv.Atoi(r.URL.Query().Get("padding"))
		fmt.Fprintf(w, "%s %d %s", filepath.Base(dir), uploaded, strings.Repeat(".", padding))
	})
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT"), nil))
}
