package main

import (
	"context"
	"errors"
	"time"

	"github.com/apir/apir"
)

// runAgent is the part to copy. For the live service, make the client with
// apir.NewClient(apir.ClientOptions{}), which reads APIR_API_KEY.
func runAgent(ctx context.Context, client *apir.Client, agentID, spool string) (err error) {
	rec, err := apir.OpenRecorder(client, apir.RecorderOptions{AgentID: agentID, Dir: spool})
	if err != nil {
		return err
	}
	defer func() { // what is not delivered in time waits in the spool
		ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
		defer cancel()
		err = errors.Join(err, rec.Close(ctx))
	}()

	// One line a tool. Inputs and outputs leave this process only as hashes.
	findOrder := apir.WrapTool(rec, "find_order", findOrder)
	refund := apir.WrapTool(rec, "refund", refund)

	order, err := findOrder(ctx, "the kettle that arrived broken")
	if err != nil {
		return err
	}
	_, err = refund(ctx, order)
	return err
}
