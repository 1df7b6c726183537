package turnfold

import (
	"context"
	"encoding/json"
	"sync"
)

const (
	methodNotFound = -32601
	internalError  = -32603
	warningType    = 2 // LSP's MessageType; errors are lower
)

// host hands what the sidecar says and asks to the callbacks in Options.
type host struct {
	options     *Options
	connection  *connection
	completions sync.Map // of context.CancelFunc, by request id
}

type shownMessage struct {
	Type    int    `json:"type"`
	Message string `json:"message"`
}

func (h *host) serve(message incoming) {
	switch {
	case message.Method == "complete" && h.options.Complete != nil:
		ctx, cancel := context.WithCancel(h.connection.alive)
		h.completions.Store(message.ID, cancel)
		go func() {
			defer h.completions.Delete(message.ID)
			defer cancel()
			h.complete(ctx, message)
		}()
	case message.ID != nil:
		refusal := &Error{methodNotFound, "the host does not answer " + message.Method}
		_, _ = h.connection.post(outgoing{ID: message.ID, Error: refusal})
	case message.Method == "statusChanged":
		deliver(message, h.options.OnStatus)
	case message.Method == "entryAdded":
		deliver(message, h.options.OnEntry)
	case message.Method == "window/showMessage":
		deliver(message, func(m shownMessage) { h.options.OnMessage(m.Message, m.Type <= warningType) })
	case message.Method == "$/cancelRequest":
		deliver(message, func(call incoming) {
			if cancel, found := h.completions.Load(call.ID); found {
				cancel.(context.CancelFunc)()
			}
		})
	}
}

func (h *host) complete(ctx context.Context, message incoming) {
	var params CompleteParams
	answer := outgoing{ID: message.ID}
	err := json.Unmarshal(message.Params, &params)
	if err == nil {
		answer.Result, err = h.options.Complete(ctx, params)
	}
	if err != nil {
		answer.Result, answer.Error = nil, &Error{internalError, err.Error()}
	}
	_, _ = h.connection.post(answer)
}

func deliver[Params any](message incoming, callback func(Params)) {
	var params Params
	if callback != nil && json.Unmarshal(message.Params, &params) == nil {
		callback(params)
	}
}
