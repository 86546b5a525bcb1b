"""Tree ensembles optimised for code size: few distinct thresholds, pruned trees and integer leaves."""
