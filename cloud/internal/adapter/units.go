package adapter

// The units in which providers give memory and disks.
const (
	MiB = 1 << 20
	GiB = 1 << 30
)
