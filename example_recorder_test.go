package apir_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/apir/apir"
	"github.com/apir/apir/apirtest"
)

func ExampleRecorder() {
	server := apirtest.NewServer() // in place of APIR
	defer server.Close()
	dir, _ := os.MkdirTemp("", "spool") // a real spool outlives the program
	defer os.RemoveAll(dir)

	client, err := apir.NewClient(apir.ClientOptions{BaseURL: server.URL, APIKey: server.APIKey})
	if err != nil {
		log.Fatal(err)
	}
	recorder, err := apir.OpenRecorder(client, apir.RecorderOptions{AgentID: server.NewAgent("support"), Dir: dir})
	if err != nil {
		log.Fatal(err)
	}
	err = recorder.Record(context.Background(), apir.Event{
		Type: apir.EventDecision, Summary: "Approved a refund",
		Input: apir.Hash("the prompt"), Output: apir.Hash("the answer"),
		Data: map[string]string{"order": "1042"},
	})
	if err != nil {
		log.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := recorder.Close(ctx); err != nil {
		log.Fatal(err)
	}

	saved, _ := os.ReadFile(filepath.Join(dir, "receipts.jsonl"))
	receipts, err := apir.ReadReceipts(bytes.NewReader(saved))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(receipts[0].Type, "is entry", receipts[0].Sequence)
	// Output: decision is entry 2
}

func ExampleClient_Send() {
	server := apirtest.NewServer()
	defer server.Close()
	server.Script("/api/v1/events", apirtest.Partial(1))
	client, err := apir.NewClient(apir.ClientOptions{BaseURL: server.URL, APIKey: server.APIKey})
	if err != nil {
		log.Fatal(err)
	}

	events := []apir.Event{
		{Type: apir.EventInput, Summary: "Read the ticket", Input: apir.Hash("the ticket")},
		{Type: apir.EventAction, Summary: "Closed the ticket"},
	}
	_, err = client.Send(context.Background(), server.NewAgent("support"), events...)
	if failure, ok := errors.AsType[*apir.SendError](err); ok {
		fmt.Printf("%v; still to send: %s\n", failure.Outcome, events[failure.Recorded].Summary)
	}
	// Output: partly recorded; still to send: Closed the ticket
}

func ExampleClient_Stamp() {
	server := apirtest.NewServer()
	defer server.Close()
	server.Clock.Set(time.Date(2027, 3, 1, 9, 30, 0, 0, time.UTC))
	client, err := apir.NewClient(apir.ClientOptions{BaseURL: server.URL, APIKey: server.APIKey})
	if err != nil {
		log.Fatal(err)
	}

	ctx := context.Background()
	receipts, err := client.Send(ctx, server.NewAgent("support"), apir.Event{Type: apir.EventAction, Summary: "Paid an invoice"})
	if err != nil {
		log.Fatal(err)
	}
	stamp, err := client.Stamp(ctx, server.Authority.Roots(), receipts[0].ChainHash)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("the entry existed by", stamp.Date().UTC())
	// Output: the entry existed by 2027-03-01 09:30:00 +0000 UTC
}
