// Package turnfold spawns a turnfold sidecar and talks to it. [Transport] puts one in front of
// any HTTP client.
package turnfold

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// ErrClosed is what calls return after [Sidecar.Close].
var ErrClosed = errors.New("the sidecar was closed")

const (
	defaultTimeout = 15 * time.Second
	modelTime      = 10 * time.Minute
	restTime       = time.Minute
)

var (
	mayWaitForModel = map[string]bool{"compact": true, "onMessageEnd": true, "onTurnEnd": true}
	carriesBody     = map[string]bool{"compact": true, "onResponse": true, "transformRequest": true}
)

// Options says how to start a sidecar. The zero value runs `turnfold serve` for the working folder.
// The On callbacks run on the goroutine that reads the sidecar's answers, so they must not call it.
type Options struct {
	Command        []string
	Root           string   // any folder of the project
	Env            []string // replaces the environment
	Initialization InitializationOptions
	Timeout        time.Duration // for starting, and again for each call; 15 s by default

	OnStatus  func(Status)
	OnEntry   func(EntryAddedParams)
	OnMessage func(text string, isWarning bool) // by default, the standard logger
	Complete  func(context.Context, CompleteParams) (CompleteResult, error)
}

func (o *Options) initializeParams() (map[string]any, error) {
	root, err := filepath.Abs(o.Root)
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(root), "/")}
	return map[string]any{
		"processId":             os.Getpid(),
		"rootUri":               uri.String(),
		"capabilities":          struct{}{},
		"initializationOptions": o.Initialization,
	}, err
}

// Sidecar keeps a sidecar process running. It is safe for concurrent use.
type Sidecar struct {
	options       Options
	isFailingOpen atomic.Bool
	restsUntil    atomic.Pointer[time.Time]
	modelURLs     sync.Map

	mutex      sync.Mutex
	current    *connection
	isClosed   bool
	hostModels json.RawMessage // the last params of setHostModels, for a restart
}

// Start spawns a sidecar in the background. One that cannot start is no error until a call needs it.
func Start(options Options) *Sidecar {
	if len(options.Command) == 0 {
		options.Command = []string{"turnfold", "serve"}
	}
	if options.Timeout == 0 {
		options.Timeout = defaultTimeout
	}
	if options.OnMessage == nil {
		options.OnMessage = func(text string, _ bool) { log.Print("turnfold: ", text) }
	}
	options.Initialization.Complete = options.Complete != nil
	s := &Sidecar{options: options}
	s.current = connect(&s.options, nil)
	return s
}

// Close returns once the process is gone. Later requests fail open.
func (s *Sidecar) Close() {
	s.mutex.Lock()
	s.isClosed = true
	last := s.current
	s.mutex.Unlock()
	last.close()
}

// Call makes any call, and decodes its result into result. It does not fail open.
func (s *Sidecar) Call(ctx context.Context, method string, params, result any) error {
	c, err := s.connection()
	if err != nil {
		return err
	}
	if err := c.awaitReady(ctx); err != nil {
		return err
	}
	limit := s.options.Timeout
	if mayWaitForModel[method] {
		limit += modelTime
	}
	answer, err := c.request(ctx, method, params, limit)
	if err != nil {
		return err
	}
	if method == "setHostModels" {
		s.mutex.Lock()
		s.hostModels, _ = json.Marshal(params)
		s.mutex.Unlock()
	}
	return json.Unmarshal(answer, result)
}

// IsModelURL is true also if the sidecar cannot say, so that a refusal may still be repaired.
func (s *Sidecar) IsModelURL(ctx context.Context, url string) bool {
	if _, isKnown := s.modelURLs.Load(url); isKnown {
		return true
	}
	result, err := callOrFailOpen[RecogniseURLResult](ctx, s, "recogniseUrl", RecogniseURLParams{URL: url})
	if result.API != "" {
		s.modelURLs.Store(url, true)
	}
	return result.API != "" || err != nil
}

// TransformRequest gives the request to send. On any fault that is the original, with an empty
// RequestID and the fault as its Reason.
func (s *Sidecar) TransformRequest(ctx context.Context, params TransformRequestParams) TransformRequestResult {
	result, err := callOrFailOpen[TransformRequestResult](ctx, s, "transformRequest", params)
	if err != nil {
		return TransformRequestResult{Body: params.Body, Reason: err.Error()}
	}
	s.isFailingOpen.Store(false)
	if !result.Changed {
		result.Body = params.Body
	}
	return result
}

// Repair reports a refusal, and gives the request to send once instead, or nil.
func (s *Sidecar) Repair(ctx context.Context, params OnResponseParams) *TransformRequestResult {
	return s.verdict(ctx, params).Retry
}

func (s *Sidecar) verdict(ctx context.Context, params OnResponseParams) OnResponseResult {
	result, err := callTwice[OnResponseResult](ctx, s, "onResponse", params)
	if err != nil {
		return OnResponseResult{}
	}
	return result
}

// Report reports any other response, without waiting.
func (s *Sidecar) Report(params OnResponseParams) {
	s.mutex.Lock()
	c := s.current
	s.mutex.Unlock()
	if c.isReady() {
		_, _ = c.send("onResponse", params)
	}
}

func (s *Sidecar) connection() (*connection, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.isClosed {
		return nil, ErrClosed
	}
	if s.current.alive.Err() != nil {
		<-s.current.reaped
		s.current = connect(&s.options, s.hostModels)
	}
	return s.current, nil
}

func call[Result any](ctx context.Context, s *Sidecar, method string, params any) (Result, error) {
	var result Result
	err := s.Call(ctx, method, params, &result)
	return result, err
}

// callOrFailOpen is for a call that holds up a request. It tells the user of the first of a run of faults.
func callOrFailOpen[Result any](ctx context.Context, s *Sidecar, method string, params any) (result Result, err error) {
	if until := s.restsUntil.Load(); until != nil && time.Now().Before(*until) {
		return result, errors.New("the sidecar has just missed two deadlines")
	}
	result, err = callTwice[Result](ctx, s, method, params)
	if errors.Is(err, errLate) { // or every request would wait for two deadlines
		until := time.Now().Add(restTime)
		s.restsUntil.Store(&until)
	}
	if err != nil && ctx.Err() == nil && !s.isFailingOpen.Swap(true) {
		s.options.OnMessage(fmt.Sprintf("Requests are going out unchanged: %v.", err), true)
	}
	return result, err
}

func callTwice[Result any](ctx context.Context, s *Sidecar, method string, params any) (Result, error) {
	result, err := call[Result](ctx, s, method, params)
	if errors.Is(err, ErrUnavailable) {
		return call[Result](ctx, s, method, params)
	}
	return result, err
}
