package apirtest_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/apir/apir"
	"github.com/apir/apir/apirtest"
)

func Example() {
	ctx := context.Background()
	srv := apirtest.NewServer()
	defer srv.Close()
	srv.Clock.Set(time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC))
	agent := srv.NewAgent("Refund desk")

	_, err := srv.Client().Send(ctx, agent, apir.Event{Type: apir.EventAction, Summary: "Refunded an order"})
	var zip bytes.Buffer
	if err := errors.Join(err, srv.Stamp(), srv.Export(&zip, apirtest.ExportOptions{})); err != nil {
		log.Fatal(err)
	}

	export, err := apir.VerifyExportZip(ctx, bytes.NewReader(zip.Bytes()), int64(zip.Len()), apir.ExportOptions{Roots: srv.Authority.Roots()})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(export.Report().Chains[0].Entries, "entries by", export.Report().Date)
	// Output: 2 entries by 2026-03-01 00:00:00 +0000 UTC
}

func ExampleServer_Script() {
	srv := apirtest.NewServer()
	defer srv.Close()
	agent := srv.NewAgent("Refund desk")

	srv.Script("/api/v1/events", apirtest.RateLimited("30"), apirtest.LostAnswer())

	for range 2 {
		_, err := srv.Client().Send(context.Background(), agent, apir.Event{Type: apir.EventAction, Summary: "Refunded an order"})
		if failure, ok := errors.AsType[*apir.SendError](err); ok {
			fmt.Printf("%v; entries: %d\n", failure.Outcome, len(srv.Entries(agent)))
		}
	}
	// Output:
	// rate-limited; entries: 1
	// outcome unknown; entries: 2
}

func ExampleServer_IssuePassport() {
	srv := apirtest.NewServer()
	defer srv.Close()
	passport, err := srv.IssuePassport(apir.Passport{AgentID: srv.NewAgent("Refund desk")})
	if err != nil {
		log.Fatal(err)
	}
	file, err := passport.MarshalJSON()
	if err != nil {
		log.Fatal(err)
	}

	_, err = apir.VerifyPassport(file, apir.PaperOptions{Keys: srv.Keys()})
	fmt.Println("with the server's keys:", err)
	_, err = apir.VerifyPassport(file, apir.PaperOptions{})
	fmt.Println("with APIR's, an unknown key:", errors.Is(err, apir.ErrUnknownKey))
	// Output:
	// with the server's keys: <nil>
	// with APIR's, an unknown key: true
}
