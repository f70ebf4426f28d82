package apir

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/apir/apir/internal/canon"
)

const (
	liveBaseURL        = "https://apir.ai"
	livePublicStampURL = "https://podncdlwtknujadrtsxz.supabase.co" + publicStampPath
	liveAuthorityURL   = "https://freetsa.org/tsr"
	publicStampPath    = "/functions/v1/verify-black-box"

	requestTimeout = 30 * time.Second
	maxAnswer      = 1 << 20
	maxProofAnswer = 32 << 20
)

// ClientOptions configures a [Client]. The zero value reaches the live service.
// Printing the options does not show the key.
type ClientOptions struct {
	// BaseURL replaces https://apir.ai. It also moves the defaults of the three
	// URLs below under it, so that nothing goes to a live service unasked. All
	// but AuthorityURL must be HTTPS or loopback.
	BaseURL string
	// KeysURL is a JWK Set or DID document, by default /.well-known/jwks.json.
	KeysURL string
	// PublicStampURL is APIR's /functions/v1/verify-black-box, which the live
	// service keeps on another host.
	PublicStampURL string
	// AuthorityURL is the RFC 3161 authority that [Client.Stamp] asks: FreeTSA
	// or, with a BaseURL, /tsr.
	AuthorityURL string
	// APIKey is needed only to send events. It defaults to $APIR_API_KEY.
	APIKey string `json:"-"`
	// HTTPClient is copied. The copy follows no redirect and, if it has no
	// Timeout, gives each request 30 seconds.
	HTTPClient *http.Client `json:"-"`
}

// Format prints the options without the key, whatever the verb.
func (o ClientOptions) Format(f fmt.State, _ rune) {
	fmt.Fprintf(f, "{BaseURL:%s KeysURL:%s PublicStampURL:%s AuthorityURL:%s APIKey:%s}",
		o.BaseURL, o.KeysURL, o.PublicStampURL, o.AuthorityURL, hiddenKey)
}

const hiddenKey = "[hidden]"

// A Client calls APIR. It is thin: it never retries, waits or caches. To log an
// agent's work, put a [Recorder] on top of it. A Client is safe for concurrent
// use.
type Client struct {
	http                                    http.Client
	base, keysURL, publicStampURL, stampURL string
	// key is a function so that no formatting verb can reach the text.
	key func() string
	// pace is shared by this client's recorders, since the limit is the key's.
	pace pacer
}

// NewClient checks the options and returns a client. It makes no request.
func NewClient(opts ClientOptions) (*Client, error) {
	base := strings.TrimRight(cmp.Or(opts.BaseURL, liveBaseURL), "/")
	publicStamp, authority := livePublicStampURL, liveAuthorityURL
	if base != liveBaseURL {
		publicStamp, authority = base+publicStampPath, base+"/tsr"
	}
	key := strings.TrimSpace(cmp.Or(opts.APIKey, os.Getenv("APIR_API_KEY")))
	c := &Client{
		base:           base,
		keysURL:        cmp.Or(opts.KeysURL, base+"/.well-known/jwks.json"),
		publicStampURL: cmp.Or(opts.PublicStampURL, publicStamp),
		stampURL:       cmp.Or(opts.AuthorityURL, authority),
		key:            func() string { return key },
	}
	err := cmp.Or(
		checkEndpoint("BaseURL", c.base, true),
		checkEndpoint("KeysURL", c.keysURL, true),
		checkEndpoint("PublicStampURL", c.publicStampURL, true),
		checkEndpoint("AuthorityURL", c.stampURL, false), // a token is signed, and many authorities have no TLS
	)
	if err != nil {
		return nil, err
	}
	if strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, errors.New("apir: the API key holds a space or a character that is not printable ASCII")
	}
	if opts.HTTPClient != nil {
		c.http = *opts.HTTPClient
	}
	c.http.Timeout = cmp.Or(c.http.Timeout, requestTimeout)
	c.http.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return c, nil
}

// checkEndpoint leaves the URL out of its errors, since it may hold a secret.
func checkEndpoint(option, text string, private bool) error {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http" {
		return fmt.Errorf("apir: %s is not an http or https URL", option)
	}
	if u.User != nil || strings.ContainsAny(text, "?#") {
		return fmt.Errorf("apir: %s cannot hold a user name, a query or a fragment", option)
	}
	addr, _ := netip.ParseAddr(u.Hostname())
	if private && u.Scheme != "https" && !addr.IsLoopback() && u.Hostname() != "localhost" {
		return fmt.Errorf("apir: %s must be https, unless it is on this machine", option)
	}
	return nil
}

// An answer is a response, read and closed. Its status is 0 if none came.
type answer struct {
	status int
	header http.Header
	body   []byte
}

// do makes one request. If the body cannot be read within the limit, it returns
// the status with the error.
func (c *Client) do(req *http.Request, limit int64) (answer, error) {
	req.Header.Set("User-Agent", "apir-go")
	resp, err := c.http.Do(req)
	if err != nil {
		return answer{}, c.hideKeyIn(err)
	}
	defer resp.Body.Close()
	a := answer{status: resp.StatusCode, header: resp.Header}
	body, err := io.ReadAll(io.LimitReader(resp.Body, limit+1))
	if err != nil {
		return a, c.hideKeyIn(err)
	}
	if int64(len(body)) > limit {
		return a, fmt.Errorf("%w: the answer is longer than %d bytes", ErrLimit, limit)
	}
	a.body = body
	return a, nil
}

// reason returns the error text of an answer in APIR's form, fit to show, or ""
// for any other answer, such as a proxy's page.
func (c *Client) reason(a answer) string {
	var refusal struct {
		Error string `json:"error"`
	}
	if json.Unmarshal(a.body, &refusal) != nil {
		return ""
	}
	return canon.Printable(canon.Clip(c.hideKey(refusal.Error)))
}

// describe says what the server answered.
func (c *Client) describe(a answer) string {
	text := strings.TrimSpace(fmt.Sprintf("the server answered %d %s", a.status, http.StatusText(a.status)))
	if a.status/100 == 3 {
		return text + ", and redirects are not followed"
	}
	if reason := c.reason(a); reason != "" {
		return text + ": " + reason
	}
	return text
}

// hideKey takes the key out of text that a server or a transport wrote.
func (c *Client) hideKey(text string) string {
	if len(c.key()) < 8 { // a stand-in, which ordinary words would match
		return text
	}
	return strings.ReplaceAll(text, c.key(), hiddenKey)
}

// hideKeyIn drops the chain of an error that quotes the key, as net/http does
// when a broken server echoes the request.
func (c *Client) hideKeyIn(err error) error {
	if text := c.hideKey(err.Error()); text != err.Error() {
		return errors.New(text)
	}
	return err
}
