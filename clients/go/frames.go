package turnfold

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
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

// encode gives a frame's content, and refuses what the sidecar would.
func encode(message outgoing) ([]byte, error) {
	message.Version = "2.0"
	var content bytes.Buffer
	encoder := json.NewEncoder(&content)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(message); err != nil {
		return nil, fmt.Errorf("the params cannot be written as JSON: %w", err)
	}
	if content.Len() > frameLimit {
		return nil, fmt.Errorf("a frame of %d bytes is past the limit of %d MB", content.Len(), frameLimit>>20)
	}
	return content.Bytes(), nil
}

func writeFrame(w io.Writer, content []byte) error {
	if _, err := fmt.Fprintf(w, "Content-Length: %d\r\n\r\n", len(content)); err != nil {
		return err
	}
	_, err := w.Write(content)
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
