//! Regions of nodes that must lie in memory in the same way.

/// Disjoint sets of nodes. Each node points towards the one that stands for its set.
pub(super) struct Regions(Vec<usize>);

impl Regions {
    /// Puts each of so many nodes into a region of its own.
    pub fn new(nodes: usize) -> Self {
        Self((0..nodes).collect())
    }

    pub fn of(&mut self, mut node: usize) -> usize {
        while self.0[node] != node {
            self.0[node] = self.0[self.0[node]];
            node = self.0[node];
        }
        node
    }

    pub fn join(&mut self, a: usize, b: usize) {
        let a = self.of(a);
        let b = self.of(b);
        self.0[a] = b;
    }
}
