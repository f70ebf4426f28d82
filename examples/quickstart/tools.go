package main

import (
	"context"
	"fmt"
)

// An order, and the two tools below, stand in for your own.
type order struct {
	ID    string `json:"id"`
	Cents int    `json:"cents"`
}

func findOrder(context.Context, string) (order, error) {
	return order{ID: "A-1042", Cents: 4900}, nil
}

func refund(_ context.Context, o order) (string, error) {
	return fmt.Sprintf("refunded %d cents for %s", o.Cents, o.ID), nil
}
