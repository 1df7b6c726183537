// The Go library's driver for the shared scenarios. clients/README.md has its contract.
package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"turnfold"
)

type line = map[string]any

type command struct {
	ID                        int
	Op, Method, URL, BodyFile string
	Params                    json.RawMessage
	Headers                   map[string]string
	Abandon                   bool
}

var printing sync.Mutex

func emit(output line) {
	printing.Lock()
	defer printing.Unlock()
	if err := json.NewEncoder(os.Stdout).Encode(output); err != nil {
		log.Fatal(err)
	}
}

func main() {
	var config struct {
		Command         []string
		Root, SessionID string
		Options         turnfold.InitializationOptions
		TimeoutMs       int
	}
	if err := json.Unmarshal([]byte(os.Args[1]), &config); err != nil {
		log.Fatal(err)
	}
	notify := func(method string, params any) { emit(line{"notification": method, "params": params}) }
	sidecar := turnfold.Start(turnfold.Options{
		Command:        config.Command,
		Root:           config.Root,
		Initialization: config.Options,
		Timeout:        time.Duration(config.TimeoutMs) * time.Millisecond,
		OnStatus:       func(status turnfold.Status) { notify("statusChanged", status) },
		OnEntry:        func(entry turnfold.EntryAddedParams) { notify("entryAdded", entry) },
		OnMessage:      func(text string, _ bool) { notify("window/showMessage", line{"message": text}) },
		Complete:       complete,
	})
	defer sidecar.Close()
	client := &http.Client{Transport: &turnfold.Transport{Sidecar: sidecar, SessionID: config.SessionID}}
	for input := json.NewDecoder(os.Stdin); ; {
		var next command
		if input.Decode(&next) != nil {
			return
		}
		go next.obey(sidecar, client)
	}
}

func complete(_ context.Context, call turnfold.CompleteParams) (turnfold.CompleteResult, error) {
	if call.Model == "host/broken" {
		return turnfold.CompleteResult{}, errors.New("no login")
	}
	return turnfold.CompleteResult{Text: "echo: " + call.Prompt}, nil
}

func (c command) obey(sidecar *turnfold.Sidecar, client *http.Client) {
	var err error
	var result json.RawMessage
	last := line{"id": c.ID, "end": true}
	if c.Op == "call" {
		err = sidecar.Call(context.Background(), c.Method, c.Params, &result)
		last = line{"id": c.ID, "result": result}
	} else {
		err = c.fetch(client)
	}
	if err != nil {
		last = line{"id": c.ID, "error": err.Error()}
	}
	if answered := (*turnfold.Error)(nil); errors.As(err, &answered) {
		last["code"] = answered.Code
	}
	emit(last)
}

func (c command) fetch(client *http.Client) error {
	body, err := os.ReadFile(c.BodyFile)
	if err != nil && c.BodyFile != "" {
		return err
	}
	request, err := http.NewRequest(c.Method, c.URL, bytes.NewReader(body))
	if err != nil {
		return err
	}
	for name, value := range c.Headers {
		request.Header.Set(name, value)
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	headers := line{}
	for name := range response.Header {
		headers[strings.ToLower(name)] = response.Header.Get(name)
	}
	emit(line{"id": c.ID, "status": response.StatusCode, "headers": headers})
	// By lines, since a chunk may end inside a character.
	for reader := bufio.NewReader(response.Body); ; {
		text, err := reader.ReadString('\n')
		emit(line{"id": c.ID, "chunk": text})
		if c.Abandon || err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
	}
}
