package apir

import (
	"errors"
	"time"

	"github.com/apir/apir/internal/canon"
)

// A Photo is the claim that APIR issued an image as an agent's ID photo. APIR
// defines what is signed but no file to carry it, so the caller fills it in.
type Photo struct {
	AgentID string
	OrgID   string
	// Image is the hash of the image. Compute it yourself, with [HashReader].
	Image    Digest
	IssuedAt time.Time // signed to the millisecond

	// Signature is Ed25519 over the payload, in base64url without padding.
	Signature string
	// KeyID is not signed, and may be empty.
	KeyID string
}

// Payload returns the bytes that the signature covers. Its errors are those of
// [Passport.Payload].
func (p *Photo) Payload() ([]byte, error) {
	return marshalPaper("photo", []signedField{
		{"artifact_type", new("agent_id_photo")}, {"agent_id", &p.AgentID}, {"org_id", &p.OrgID},
		{"sha256", new(p.Image.String())}, {"issued_at", &p.IssuedAt},
	})
}

// VerifyPhoto checks offline that a trusted key signed the photo, by opts.At. It
// does not prove that the photo is the agent's latest. The errors are those of
// [VerifyPassport].
func VerifyPhoto(p Photo, opts PaperOptions) (*Report, error) {
	if p.Image.IsZero() {
		return nil, errors.New("apir: checking a photo needs the image's digest")
	}
	payload, err := p.Payload()
	if err != nil {
		return nil, err
	}
	issued := p.IssuedAt.Truncate(time.Millisecond)
	r := &Report{
		Format:  "photo",
		Summary: "ID photo of agent " + canon.Clip(p.AgentID) + ".",
		Facts: []Fact{
			{"Agent", p.AgentID, true}, {"Organisation", p.OrgID, true},
			{"SHA-256 of the image", p.Image.String(), true}, {"Issued", statedDate(issued), true},
		},
		NotProved: []string{"That it is the agent's latest photo, or that whoever shows it is the agent."},
	}
	key, findings := opts.Keys.verify(payload, p.Signature, p.KeyID)
	describeSignature(r, key, terms{agent: p.AgentID, issued: issued}.check(findings, opts.Agent, orNow(opts.At)))
	return r, r.Conclude(key != nil)
}

// VerifyEvidencePack checks offline that one of keys signed an Evidence Pack's
// content hash. Nil keys are APIR's published key.
//
// The pack's format is not published, so this proves only that the hash was
// signed: that it is the hash of the pack before you is for you to establish. A
// failure is an [*Error] that matches [ErrBadSignature] or [ErrUnknownKey].
func VerifyEvidencePack(content Digest, signature string, keys *KeySet) (*Report, error) {
	if content.IsZero() {
		return nil, errors.New("apir: checking an Evidence Pack needs its content hash")
	}
	r := &Report{
		Format:    "evidence-pack",
		Summary:   "Signature of an Evidence Pack.",
		Facts:     []Fact{{"Content hash", content.String(), true}},
		NotProved: []string{"That this hash is the hash of the pack that you were shown, or that the pack is complete."},
	}
	key, findings := keys.verify([]byte(content.String()), signature, "")
	describeSignature(r, key, findings)
	return r, r.Conclude(key != nil)
}
