package turnfold

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"
)

// ErrUnavailable means that the sidecar could not start, has exited, or missed its deadline.
var ErrUnavailable = errors.New("the sidecar is unavailable")

var errLate = errors.New("it did not answer in time")

const (
	partingTime   = 3 * time.Second
	waitingFrames = 4096
)

// connection is one sidecar process, from its spawn to its exit.
type connection struct {
	alive  context.Context // its cause says why the process is gone
	end    context.CancelCauseFunc
	ready  chan struct{} // closed once initialized
	reaped chan struct{}
	outbox chan frame

	mutex  sync.Mutex
	lastID float64 // as encoding/json reads a number
	calls  map[any]pending
}

type pending struct {
	id      float64
	size    int
	hasBody bool
	answer  chan incoming
}

func connect(options *Options, hostModels json.RawMessage) *connection {
	c := &connection{
		ready:  make(chan struct{}),
		reaped: make(chan struct{}),
		outbox: make(chan frame, waitingFrames),
		calls:  map[any]pending{},
	}
	c.alive, c.end = context.WithCancelCause(context.Background())
	go c.run(options, hostModels)
	return c
}

func (c *connection) fail(why error) {
	c.end(fmt.Errorf("%w: %w", ErrUnavailable, why))
}

func (c *connection) run(options *Options, hostModels json.RawMessage) {
	defer close(c.reaped)
	command := exec.Command(options.Command[0], options.Command[1:]...)
	command.Env, command.Stderr = options.Env, os.Stderr
	detach(command)
	input, inputErr := command.StdinPipe()
	output, outputErr := command.StdoutPipe()
	if err := errors.Join(inputErr, outputErr, command.Start()); err != nil {
		c.fail(err)
		return
	}
	go c.read(output, &host{options: options, connection: c})
	go c.write(input)
	go c.initialize(options, hostModels)
	<-c.alive.Done()
	kill(command)
	_ = command.Wait()
}

func (c *connection) initialize(options *Options, hostModels json.RawMessage) {
	params, err := options.initializeParams()
	if err == nil {
		_, err = c.request(context.Background(), "initialize", params, options.Timeout)
	}
	if err != nil {
		c.fail(err)
		return
	}
	_, _ = c.post(outgoing{Method: "initialized", Params: struct{}{}})
	if hostModels != nil {
		_, _ = c.send("setHostModels", hostModels)
	}
	close(c.ready)
}

func (c *connection) isReady() bool {
	select {
	case <-c.ready:
		return c.alive.Err() == nil
	default:
		return false
	}
}

func (c *connection) awaitReady(ctx context.Context) error {
	select {
	case <-c.ready:
	case <-c.alive.Done():
	case <-ctx.Done():
		return ctx.Err()
	}
	return context.Cause(c.alive)
}

// post never waits, so messages reach the sidecar in the order in which they were made.
func (c *connection) post(message outgoing) (size int, err error) {
	content, err := encode(message)
	if err != nil {
		return 0, err
	}
	select {
	case c.outbox <- content:
	default:
		c.fail(errors.New("it has stopped reading"))
	}
	return content.size(), nil
}

func (c *connection) send(method string, params any) (call pending, err error) {
	c.mutex.Lock()
	c.lastID++
	call = pending{id: c.lastID, hasBody: carriesBody[method], answer: make(chan incoming, 1)}
	c.calls[call.id] = call
	c.mutex.Unlock()
	if call.size, err = c.post(outgoing{ID: call.id, Method: method, Params: params}); err != nil {
		c.forget(call)
	}
	return call, err
}

// request allows a second more for each megabyte, since a history that is new must be read.
func (c *connection) request(ctx context.Context, method string, params any, limit time.Duration) (json.RawMessage, error) {
	call, err := c.send(method, params)
	if err != nil {
		return nil, err
	}
	defer c.forget(call)
	deadline := time.NewTimer(limit + time.Duration(call.size>>20)*time.Second)
	defer deadline.Stop()
	select {
	case answer := <-call.answer:
		if answer.Error != nil {
			return nil, answer.Error
		}
		return answer.Result, nil
	case <-ctx.Done():
		_, _ = c.post(outgoing{Method: "$/cancelRequest", Params: map[string]any{"id": call.id}})
		return nil, ctx.Err()
	case <-deadline.C:
		c.fail(fmt.Errorf("%w (%s)", errLate, method))
	case <-c.alive.Done():
	}
	return nil, context.Cause(c.alive)
}

func (c *connection) forget(call pending) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	delete(c.calls, call.id)
}

func (c *connection) write(input io.Writer) {
	for {
		select {
		case content := <-c.outbox:
			if err := writeFrame(input, content); err != nil {
				c.fail(err)
			}
		case <-c.alive.Done():
			return
		}
	}
}

func (c *connection) read(output io.Reader, host *host) {
	reader := bufio.NewReader(output)
	for {
		message, err := readFrame(reader)
		switch {
		case errors.Is(err, io.EOF):
			c.fail(errors.New("it exited"))
			return
		case err != nil:
			c.fail(err)
			return
		case message.Method != "":
			host.serve(message)
		default:
			c.settle(message)
		}
	}
}

func (c *connection) settle(answer incoming) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for id, call := range c.calls {
		// Without an id the sidecar could not read a frame, and only a body can be the cause.
		if id == answer.ID || answer.ID == nil && call.hasBody {
			call.answer <- answer
			delete(c.calls, id)
		}
	}
}

func (c *connection) close() {
	if c.isReady() {
		if _, err := c.request(context.Background(), "shutdown", nil, partingTime); err == nil {
			_, _ = c.post(outgoing{Method: "exit"})
			select {
			case <-c.reaped:
			case <-time.After(partingTime):
			}
		}
	}
	c.end(ErrClosed)
	<-c.reaped
}
