package turnfold

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/textproto"
	"strconv"
)

const frameLimit = 128 << 20

// Error is an error that the sidecar itself answered with.
type Error struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

type outgoing struct {
	Version string `json:"jsonrpc"`
	ID      any    `json:"id,omitempty"`
	Method  string `json:"method,omitempty"`
	Params  any    `json:"params,omitempty"`
	Result  any    `json:"result,omitempty"`
	Error   *Error `json:"error,omitempty"`
}

type incoming struct {
	ID     any             `json:"id"`
	Method string          `json:"method"`
	Params json.RawMessage `json:"params"`
	Result json.RawMessage `json:"result"`
	Error  *Error          `json:"error"`
}

// frame is a message's JSON, in pieces that are written one after another.
type frame [][]byte

func (f frame) size() (size int) {
	for _, piece := range f {
		size += len(piece)
	}
	return size
}

// encode refuses what the sidecar would. It splices a request's body in unread, which is many
// times faster than encoding/json's check of it.
func encode(message outgoing) (frame, error) {
	message.Version = "2.0"
	params, hasBody := message.Params.(TransformRequestParams)
	body := params.Body
	if hasBody {
		params.Body = nil
		message.Params = params
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(message); err != nil {
		return nil, fmt.Errorf("the params cannot be written as JSON: %w", err)
	}
	content := frame{text.Bytes()}
	if hasBody {
		before, after, _ := bytes.Cut(text.Bytes(), []byte(`"body":null`))
		content = frame{before, []byte(`"body":`), body, after}
	}
	if size := content.size(); size > frameLimit {
		return nil, fmt.Errorf("a frame of %d bytes is past the limit of %d MB", size, frameLimit>>20)
	}
	return content, nil
}

func writeFrame(w io.Writer, content frame) error {
	header := fmt.Appendf(nil, "Content-Length: %d\r\n\r\n", content.size())
	pieces := append(net.Buffers{header}, content...)
	_, err := pieces.WriteTo(w)
	return err
}

func readFrame(r *bufio.Reader) (message incoming, err error) {
	header, err := textproto.NewReader(r).ReadMIMEHeader()
	if err != nil {
		return message, err
	}
	length, err := strconv.ParseUint(header.Get("Content-Length"), 10, 30)
	if err != nil {
		return message, fmt.Errorf("a frame has no usable Content-Length: %w", err)
	}
	content := make([]byte, length)
	if _, err = io.ReadFull(r, content); err != nil {
		return message, err
	}
	err = json.Unmarshal(content, &message)
	return message, err
}
