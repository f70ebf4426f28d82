// Package edkey judges the Ed25519 keys that callers pin.
package edkey

import (
	"crypto/ecdh"
	"crypto/ed25519"
	"errors"
	"fmt"
	"math/big"
	"slices"
)

// Check returns an error if key is set, but is not one that only its holder can
// sign for. A placeholder of all zeros is not.
func Check(key ed25519.PublicKey) error {
	switch {
	case key == nil:
	case len(key) != ed25519.PublicKeySize:
		return fmt.Errorf("an Ed25519 public key is %d bytes, not %d", ed25519.PublicKeySize, len(key))
	case weak([ed25519.PublicKeySize]byte(key)):
		return errors.New("the public key is a weak key, for which anyone can make signatures")
	}
	return nil
}

// weak reports whether a public key is a point of small order, under which
// ed25519.Verify accepts signatures made without any secret. X25519 refuses
// exactly those points, so it is asked about the same point on its own curve.
func weak(public [ed25519.PublicKeySize]byte) bool {
	one := big.NewInt(1)
	p := new(big.Int).Sub(new(big.Int).Lsh(one, 255), big.NewInt(19))
	public[31] &= 0x7f // the sign of x
	slices.Reverse(public[:])
	y := new(big.Int).SetBytes(public[:])

	u := new(big.Int).Sub(one, y) // u = (1+y) / (1-y)
	if u.ModInverse(u.Mod(u, p), p) == nil {
		return true
	}
	u.Mul(u, y.Add(y, one)).Mod(u, p).FillBytes(public[:])
	slices.Reverse(public[:])

	point, err := ecdh.X25519().NewPublicKey(public[:])
	if err != nil {
		return true
	}
	scalar, err := ecdh.X25519().NewPrivateKey(make([]byte, 32))
	if err == nil {
		_, err = scalar.ECDH(point)
	}
	return err != nil
}
