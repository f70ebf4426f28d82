package apir_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/apir/apir"
	"github.com/apir/apir/apirtest"
)

func ExampleVerifySeal() {
	// An APIR in this process seals a file, and has it stamped that night.
	server := apirtest.NewServer()
	defer server.Close()
	server.Clock.Set(time.Date(2026, 9, 19, 0, 0, 7, 0, time.UTC))
	id, err := server.Seal(apir.Declaration{
		Declarant: "Example Ltd", Title: "Annual report",
		Files: []apir.SealFile{{Name: "report.txt", SHA256: apir.Hash("All is well."), Size: 12}},
	})
	if err != nil {
		log.Fatal(err)
	}
	if err := server.Stamp(); err != nil {
		log.Fatal(err)
	}
	proof, err := server.Client().SealProof(context.Background(), id)
	if err != nil {
		log.Fatal(err)
	}

	for _, file := range []string{"All is well.", "All is well!"} {
		digest, err := apir.HashReader(strings.NewReader(file))
		if err != nil {
			log.Fatal(err)
		}
		seal, err := apir.VerifySeal(proof, apir.SealOptions{
			Roots:  server.Authority.Roots(), // leave nil for APIR's own proofs
			SealID: id,
			Files:  map[string]apir.Digest{"my copy": digest},
		})
		switch {
		case errors.Is(err, apir.ErrMismatch):
			fmt.Println("not the sealed file")
		case err != nil:
			log.Fatal(err)
		default:
			fmt.Println(seal.Declaration().Title, "existed by", seal.Report().Date)
		}
	}
	// Output:
	// Annual report existed by 2026-09-19 00:00:07 +0000 UTC
	// not the sealed file
}

func ExampleVerifyStamp() {
	authority := apirtest.NewAuthority()
	authority.Clock.Set(time.Date(2026, 9, 19, 0, 0, 7, 0, time.UTC))
	head := "41f5f81b43055fa07c53bf95f3c087fc96212b1316a921a317c32448db6acf0f"
	claim, err := authority.Stamp(head)
	if err != nil {
		log.Fatal(err)
	}
	answer, err := json.Marshal(claim)
	if err != nil {
		log.Fatal(err)
	}

	stamp, err := apir.VerifyStamp(answer, apir.StampOptions{Roots: authority.Roots(), Heads: []string{head}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("the head existed by", stamp.Date())

	// Without Roots, only FreeTSA is trusted.
	_, err = apir.VerifyStamp(answer, apir.StampOptions{})
	fmt.Println(errors.Is(err, apir.ErrUnknownKey))
	// Output:
	// the head existed by 2026-09-19 00:00:07 +0000 UTC
	// true
}

func ExampleMerkleRoot() {
	a, b := strings.Repeat("a", 64), strings.Repeat("b", 64)
	root, err := apir.MerkleRoot([]string{b, a})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(root == apir.Hash(a+b).String())
	// Output: true
}

func ExampleAct_Canonical() {
	act := apir.Act{
		Kind: "review", SealID: "5ea10000-0000-4000-8000-00000000000a", Actor: "Example Ltd",
		At: time.Date(2026, 9, 18, 7, 30, 0, 0, time.UTC), Body: jsontext.Value(`{"score": 4.50, "passed": true}`),
	}
	text, err := act.Canonical()
	if err != nil {
		log.Fatal(err)
	}
	// To check a private act that you were shown, compare apir.Hash(text) with
	// the Hash that VerifiedSeal.Acts gives.
	fmt.Printf("%s\n", text)
	// Output: {"act":"review","actor":{"name":"Example Ltd"},"at":"2026-09-18T07:30:00.000Z","body":{"passed":true,"score":4.5},"seal_id":"5ea10000-0000-4000-8000-00000000000a","version":1}
}
