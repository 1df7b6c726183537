package turnfold

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
)

// Transport is an [http.RoundTripper] that sends model requests as the sidecar rewrites them, and
// anything else as it is.
type Transport struct {
	Sidecar       *Sidecar
	SessionID     string
	Provider      string            // optional
	ContextWindow *int              // optional
	Base          http.RoundTripper // does the sending; by default, http.DefaultTransport
}

// RoundTrip implements [http.RoundTripper].
func (t *Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	params, isForModel := t.describe(request)
	if !isForModel {
		return t.base().RoundTrip(request)
	}
	var err error
	if params.Body, err = drain(request.Body, request.ContentLength); err != nil {
		return nil, err
	}
	sent := t.Sidecar.TransformRequest(request.Context(), params)
	response, err := t.send(request, sent)
	if err == nil && response.StatusCode >= http.StatusBadRequest {
		var reply []byte
		if reply, err = drain(response.Body, 0); err != nil {
			t.Sidecar.Report(outcome(sent.RequestID, 0, nil))
			return nil, err
		}
		first := response
		first.Body = io.NopCloser(bytes.NewReader(reply))
		verdict := t.Sidecar.verdict(request.Context(), refusal(params, sent.RequestID, first.StatusCode, reply))
		if verdict.Retry == nil {
			return first, nil
		}
		sent = *verdict.Retry
		if response, err = t.send(request, sent); err == nil && yields(response, verdict) {
			reply, _ = drain(response.Body, 0)
			t.Sidecar.Report(outcome(sent.RequestID, response.StatusCode, reply))
			return first, nil
		}
	}
	if err == nil && sent.RequestID != "" {
		report := func(status int, reply []byte) { t.Sidecar.Report(outcome(sent.RequestID, status, reply)) }
		response.Body = &relay{source: response.Body, status: response.StatusCode, report: report}
	}
	return response, err
}

func (t *Transport) base() http.RoundTripper {
	if t.Base == nil {
		return http.DefaultTransport
	}
	return t.Base
}

func (t *Transport) describe(request *http.Request) (params TransformRequestParams, isForModel bool) {
	if request.Method != http.MethodPost || request.Body == nil || request.Header.Get("Content-Encoding") != "" {
		return params, false
	}
	// The query and the login are left out, since they may hold a key.
	url := request.URL.Scheme + "://" + request.URL.Host + request.URL.EscapedPath()
	if !t.Sidecar.IsModelURL(request.Context(), url) {
		return params, false
	}
	// The sidecar signs for AWS again after an edit, and a signature covers the query.
	if strings.HasPrefix(request.Header.Get("Authorization"), "AWS4-") {
		url = request.URL.String()
	}
	headers := map[string]string{}
	for name, values := range request.Header {
		headers[strings.ToLower(name)] = strings.Join(values, ", ")
	}
	return TransformRequestParams{
		URL:           url,
		Headers:       headers,
		SessionID:     t.SessionID,
		Provider:      t.Provider,
		ContextWindow: t.ContextWindow,
	}, true
}

func (t *Transport) send(original *http.Request, result TransformRequestResult) (*http.Response, error) {
	request := original.Clone(original.Context())
	request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(result.Body)), nil }
	request.Body, _ = request.GetBody()
	request.ContentLength = int64(len(result.Body))
	// net/http then asks for gzip itself and undoes it, so that the sidecar is given text.
	request.Header.Del("Accept-Encoding")
	for name, value := range result.Headers {
		request.Header.Set(name, value)
	}
	response, err := t.base().RoundTrip(request)
	if err != nil && result.RequestID != "" {
		t.Sidecar.Report(OnResponseParams{RequestID: result.RequestID})
	}
	return response, err
}

// yields says whether the caller should get the first error in place of the retry's response.
func yields(retried *http.Response, verdict OnResponseResult) bool {
	isRefused := retried.StatusCode == http.StatusBadRequest || retried.StatusCode == http.StatusUnprocessableEntity
	return isRefused && verdict.ErrorStands != nil && *verdict.ErrorStands
}

func drain(body io.ReadCloser, expected int64) ([]byte, error) {
	defer body.Close()
	content := bytes.NewBuffer(make([]byte, 0, max(expected, 0)+bytes.MinRead))
	_, err := content.ReadFrom(body)
	return content.Bytes(), err
}

func outcome(requestID string, status int, reply []byte) OnResponseParams {
	params := OnResponseParams{RequestID: requestID, Status: status}
	if status >= http.StatusBadRequest {
		params.Error = string(reply)
	} else {
		params.Reply = string(reply)
	}
	return params
}

// refusal holds the whole request, which a sidecar that never saw it needs for a repair.
func refusal(request TransformRequestParams, requestID string, status int, reply []byte) OnResponseParams {
	params := outcome(requestID, status, reply)
	params.SessionID, params.Body, params.Headers = request.SessionID, request.Body, request.Headers
	params.URL, params.Provider, params.ContextWindow = request.URL, request.Provider, request.ContextWindow
	return params
}

// relay passes a reply on, and reports it once: at its end, or when it is closed.
type relay struct {
	source io.ReadCloser
	status int
	report func(status int, reply []byte)

	once  sync.Once
	mutex sync.Mutex // Close may interrupt a Read
	seen  []byte
}

func (r *relay) Read(buffer []byte) (int, error) {
	n, err := r.source.Read(buffer)
	r.mutex.Lock()
	r.seen = append(r.seen, buffer[:n]...)
	r.mutex.Unlock()
	if err == io.EOF || errors.Is(err, context.Canceled) {
		r.finish(r.status)
	} else if err != nil {
		r.finish(0) // the connection dropped
	}
	return n, err
}

func (r *relay) Close() error {
	r.finish(r.status)
	return r.source.Close()
}

func (r *relay) finish(status int) {
	r.once.Do(func() {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		r.report(status, r.seen)
	})
}
