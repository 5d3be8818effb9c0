package kubeobj

// Supplied returns list, or an empty list if it is nil. A nil list of objects means "not supplied",
// and an empty one "there are none".
func Supplied[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

// NotSuppliedError reports that a result depends on a kind of object whose list was nil.
type NotSuppliedError struct {
	// Kind is the field that was nil, such as "DaemonSets".
	Kind string
}

func (e *NotSuppliedError) Error() string {
	return e.Kind + " were not supplied; pass an empty list if there are none"
}
