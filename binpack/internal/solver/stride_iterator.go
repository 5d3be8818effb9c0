package solver

const (
	// maxScannedWindows bounds a scan that finds nothing that fits, in multiples of the window
	// size. Without it, filling one bin would take time linear in the number of items.
	maxScannedWindows = 16
	// goldenRatioPerMille of the list's length is the stride, which distributes indexes most evenly.
	goldenRatioPerMille = 618
	// startMultiplier is a prime that maps similar seeds to distant start indexes.
	startMultiplier = 7919
)

// sampling says how the knapsack heuristics sample the remaining items.
type sampling struct {
	windowSize int  // the number of items that are compared at each step
	exhaustive bool // scan all items, regardless of maxScannedWindows
}

// strideIterator visits a list with a stride coprime to its length, so that any run of consecutive
// results is an even sample of the list.
type strideIterator struct {
	list              []int
	index, stride     int
	unvisitedCount    int
	remainingAttempts int
}

// newStrideIterator starts a list that is too long to scan at an index that depends on seed. With
// a fixed start, items that fit in no bin would accumulate there and exhaust remainingAttempts.
func newStrideIterator(list []int, sample sampling, seed int) strideIterator {
	maxAttempts := maxScannedWindows * sample.windowSize
	iterator := strideIterator{list: list, stride: 1, unvisitedCount: len(list), remainingAttempts: maxAttempts}
	if sample.exhaustive {
		iterator.remainingAttempts = len(list)
	}
	if len(list) > maxAttempts {
		iterator.index = seed * startMultiplier % len(list)
	}
	if len(list) > sample.windowSize {
		iterator.stride = len(list) * goldenRatioPerMille / 1000
		for gcd(iterator.stride, len(list)) != 1 {
			iterator.stride++
		}
	}
	return iterator
}

func (s *strideIterator) isDone() bool { return s.unvisitedCount == 0 || s.remainingAttempts <= 0 }

func (s *strideIterator) next() int {
	element := s.list[s.index]
	s.index += s.stride
	if s.index >= len(s.list) {
		s.index -= len(s.list)
	}
	s.unvisitedCount--
	s.remainingAttempts--
	return element
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}
