package decisionpassport

// An AutonomousPayload is a record's payload in the autonomous action profile,
// for robots, vehicles and other agents that act on the world. Use it as an
// [Entry]'s Payload, and unmarshal a [Record]'s Payload into it. The profile is
// a convention, which no verifier checks: every member is optional.
//
//	Phase              ActionType               Members
//	REQUESTED          AIRecommendation         Actor, Action, SafetyEnvelope, Evidence
//	AUTHORIZED         either grant             Authorization
//	DENIED             PolicyException,         Authorization, Outcome
//	                   HumanApprovalRejected
//	EXECUTION_STARTED  ExecutionPending         CorrelationID, Target
//	SUCCEEDED          ExecutionSucceeded       Outcome
//	EXECUTION_FAILED   ExecutionFailed          Outcome
//	ABORTED            ExecutionAborted         Outcome; SafetyAction and Reason for a safety stop
type AutonomousPayload struct {
	Phase          string             `json:"tool_call_phase,omitzero"`
	Actor          AutonomousActor    `json:"actor,omitzero"`
	Action         AutonomousAction   `json:"action,omitzero"`
	SafetyEnvelope SafetyEnvelope     `json:"safetyEnvelope,omitzero"`
	Evidence       AutonomousEvidence `json:"evidence,omitzero"`
	Authorization  *Authorization     `json:"authorization,omitzero"`
	CorrelationID  string             `json:"correlationId,omitzero"`
	Target         string             `json:"target,omitzero"`
	Outcome        AutonomousOutcome  `json:"outcome,omitzero"`
	SafetyAction   string             `json:"safetyAction,omitzero"`
	Reason         string             `json:"reason,omitzero"`
}

// An AutonomousActor is the machine that acts. Its records' own ActorType is
// [AIAgent], whatever its Type.
type AutonomousActor struct {
	ID string `json:"id,omitzero"`
	// Type is autonomous_system, robot, vehicle, drone, edge_agent or ai_agent.
	Type              string `json:"type,omitzero"`
	ModelVersion      string `json:"modelVersion,omitzero"`
	ControllerVersion string `json:"controllerVersion,omitzero"`
}

// An AutonomousAction is what the machine asks to do.
type AutonomousAction struct {
	Name       string     `json:"name,omitzero"`
	ActionType ActionType `json:"actionType,omitzero"`
	// RiskClass is software, physical_world_action or
	// safety_relevant_physical_action.
	RiskClass     string `json:"riskClass,omitzero"`
	Environment   string `json:"environment,omitzero"`
	Zone          string `json:"zone,omitzero"`
	Target        string `json:"target,omitzero"`
	CorrelationID string `json:"correlationId,omitzero"`
}

// A SafetyEnvelope is the limits within which an action may run. A nil limit is
// not stated, which differs from a limit of zero.
type SafetyEnvelope struct {
	ID                     string   `json:"envelopeId,omitzero"`
	PolicyVersion          string   `json:"policyVersion,omitzero"`
	AllowedZone            string   `json:"allowedZone,omitzero"`
	AllowedOperatingMode   string   `json:"allowedOperatingMode,omitzero"`
	MaxSpeed               *float64 `json:"maxSpeed,omitzero"`         // in metres a second
	MinHumanDistance       *float64 `json:"minHumanDistance,omitzero"` // in metres
	MaxForce               *float64 `json:"maxForce,omitzero"`         // in newtons
	ConfidenceThreshold    *float64 `json:"confidenceThreshold,omitzero"`
	EmergencyStopAvailable *bool    `json:"emergencyStopAvailable,omitzero"`
	ConstraintsHash        string   `json:"constraintsHash,omitzero"`
}

// AutonomousEvidence names what the machine knew, by hashes in any notation.
type AutonomousEvidence struct {
	SensorSnapshotHash      string `json:"sensorSnapshotHash,omitzero"`
	PerceptionOutputHash    string `json:"perceptionOutputHash,omitzero"`
	SimulationScenarioHash  string `json:"simulationScenarioHash,omitzero"`
	MapVersionHash          string `json:"mapVersionHash,omitzero"`
	ModelArtifactHash       string `json:"modelArtifactHash,omitzero"`
	OperatorCommandHash     string `json:"operatorCommandHash,omitzero"`
	EnvironmentSnapshotHash string `json:"environmentSnapshotHash,omitzero"`
}

// An AutonomousOutcome is how an action ended.
type AutonomousOutcome struct {
	// Status is SUCCEEDED, FAILED, ABORTED, DENIED or SAFETY_BLOCKED.
	Status       string   `json:"status,omitzero"`
	DurationMS   *float64 `json:"durationMs,omitzero"`
	Incident     string   `json:"incident,omitzero"`
	IncidentHash string   `json:"incidentHash,omitzero"`
	EvidenceHash string   `json:"outcomeEvidenceHash,omitzero"`
}
