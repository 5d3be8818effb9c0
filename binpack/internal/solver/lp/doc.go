// Package lp solves small linear programs by the revised simplex method, with a dense basis inverse.
// It exposes the duals, and accepts new columns between solves, which continue from the last
// basis. Column generation needs both, and gonum's solver offers neither.
//
// A [Program] minimizes cost over non-negative variables, with two kinds of row. A demand row
// requires at least its right-hand side, and any shortfall costs a penalty. A capacity row allows at
// most its right-hand side. So the initial basis is always feasible, and there is no phase one.
//
// Call Reset, add all rows, call InitBasis, and then alternate AddColumn and Optimize.
package lp
