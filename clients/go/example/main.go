// Sends each line of standard input to a Chat Completions server, as one conversation:
//
//	OPENAI_BASE_URL=http://127.0.0.1:8080/v1 go run ./example MODEL
package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"

	"turnfold"
)

type message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: example MODEL")
	}
	if err := chat(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func chat(model string) error {
	settings := json.RawMessage(`{"compress": {"model": "builtin"}}`)
	sidecar := turnfold.Start(turnfold.Options{
		Initialization: turnfold.InitializationOptions{Settings: settings},
	})
	defer sidecar.Close()
	client := &http.Client{Transport: &turnfold.Transport{Sidecar: sidecar, SessionID: "example"}}

	var history []message
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		history = append(history, message{"user", lines.Text()})
		answer, err := ask(client, model, history)
		if err != nil {
			return err
		}
		history = append(history, answer)
		fmt.Println(answer.Content)
	}
	status, err := sidecar.Status(context.Background(), turnfold.StatusParams{SessionID: "example"})
	fmt.Println(status.Text)
	return err
}

func ask(client *http.Client, model string, history []message) (message, error) {
	body, _ := json.Marshal(map[string]any{"model": model, "messages": history})
	url := cmp.Or(os.Getenv("OPENAI_BASE_URL"), "https://api.openai.com/v1") + "/chat/completions"
	request, err := http.NewRequest(http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return message{}, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Authorization", "Bearer "+os.Getenv("OPENAI_API_KEY"))
	response, err := client.Do(request)
	if err != nil {
		return message{}, err
	}
	defer response.Body.Close()
	var reply struct{ Choices []struct{ Message message } }
	if json.NewDecoder(response.Body).Decode(&reply) != nil || len(reply.Choices) == 0 {
		return message{}, errors.New("no answer: " + response.Status)
	}
	return reply.Choices[0].Message, nil
}
