// Package decisionpassport writes and verifies Decision Passport bundles of
// version 1.4-basic: hash-chained records of what an agent proposed, who
// approved it and what happened.
//
// [Verify] checks a bundle as it streams past, and gives the codes, locations
// and states of the format's TypeScript implementation, called upstream here.
// [NewBundle] starts one, and [CallTool] makes one for a single tool call.
// [Records] and [ReadBundle] read one without checking it, and [Diff] compares
// two.
//
// Nothing in a bundle is signed, so anyone can rebuild one that holds together.
// It is Verified only against a head that was saved elsewhere, and then only
// its records are: the claim, outcome, trail and status are under no hash.
package decisionpassport
