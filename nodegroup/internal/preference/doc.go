// Package preference reads the scheduling preferences of pods: preferred node affinity, preferred pod
// affinity and anti-affinity, and topology spread constraints with whenUnsatisfiable: ScheduleAnyway.
//
// binpack evaluates only requirements. To plan with a preference, [Require] makes copies of the pods in which
// it is a requirement, and [Copies] maps the result back to the original pods. An [Index] finds the pods
// that a term selects.
package preference
