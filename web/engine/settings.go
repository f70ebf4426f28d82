//go:build js && wasm

package main

import (
	"cmp"
	"crypto/ed25519"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"syscall/js"

	"github.com/apir/apir"
	"github.com/apir/apir/check"
	"github.com/apir/apir/internal/stream"
	"github.com/apir/apir/korg"
)

// apply sets the option that one Setting of page.js gives, and returns the
// words that give it to the command.
func apply(o *check.Options, setting js.Value) ([]string, error) {
	flag, value := setting.Get("flag").String(), setting.Get("value").String()
	var err error
	if file := setting.Get("file"); file.Truthy() {
		if err = applyFile(o, flag, value, newBlob(file).reader()); err != nil {
			err = fmt.Errorf("%s: %w", value, err)
		}
	} else {
		err = applyText(o, flag, value)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", setting.Get("label").String(), err)
	}
	if flag == "hmac-key" {
		return []string{"--hmac-key-env", "APIR_HMAC_KEY"}, nil
	}
	return []string{"--" + flag, value}, nil
}

func applyText(o *check.Options, flag, text string) (err error) {
	switch flag {
	case "head":
		o.Heads = append(o.Heads, text)
	case "agent":
		o.Agent = text
	case "seal-id":
		o.SealID = text
	case "hmac-key":
		o.HMACKey = check.Secret(text)
	case "at":
		o.At, err = check.ParseTime(text)
	case "dated-by":
		o.DatedBy, err = check.ParseTime(text)
	case "pubkey":
		if o.PublicKey, err = hex.DecodeString(text); err != nil || len(o.PublicKey) != ed25519.PublicKeySize {
			err = errors.New("an Ed25519 public key is 64 hex digits")
		}
	default:
		err = errors.ErrUnsupported
	}
	return err
}

func applyFile(o *check.Options, flag, name string, r io.Reader) (err error) {
	switch flag {
	case "file":
		if o.Files == nil {
			o.Files = map[string]apir.Digest{}
		}
		if _, twice := o.Files[name]; twice {
			return errors.New("two files have this name")
		}
		o.Files[name], err = apir.HashReader(r)
	case "tsa-root":
		o.Roots, err = check.ReadRoots(r)
	case "keys":
		o.Keys, err = parse(r, apir.ParseKeys)
	case "stamp":
		var s *apir.Stamp
		s, err = parse(r, apir.ParseStamp)
		o.Stamps = append(o.Stamps, s)
	case "receipts":
		var receipts []apir.Receipt
		if receipts, err = apir.ReadReceipts(r); err == nil && len(receipts) == 0 {
			err = errors.New("it holds no receipts")
		}
		o.Receipts = append(o.Receipts, receipts...)
	case "anchors":
		if o.Anchors, err = korg.ReadAnchors(r); err == nil && len(o.Anchors) == 0 {
			err = errors.New("it holds no anchors")
		}
	default:
		err = errors.ErrUnsupported
	}
	return err
}

func parse[T any](r io.Reader, parse func([]byte) (T, error)) (T, error) {
	text, readErr := io.ReadAll(io.LimitReader(stream.Text(r), stream.MaxEnvelope+1))
	v, err := parse(text)
	return v, cmp.Or(readErr, err)
}
