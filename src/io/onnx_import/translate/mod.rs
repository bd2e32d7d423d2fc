//! Going through a graph's nodes, and giving each of its values a node of the draft.

mod unroll;

use std::collections::{BTreeSet, HashMap, HashSet};

use super::draft::Draft;
use super::file::{Element, Graph, Node};
use super::operators::{self, Call, Value};
use super::patterns;
use crate::error::{Error, Result};

/// What going through a node costs of the budget, even if it adds nothing.
const NODE_COST: usize = 64;

#[derive(Clone)]
enum Binding {
    Tensor(Value),
    Sequence(Vec<Value>),
    /// A sequence of the places along an axis, however many there are.
    Places {
        whole: Value,
        axis: usize,
        keeps_axis: bool,
    },
}

pub struct Translator<'a> {
    draft: &'a mut Draft,
    opset: i64,
    /// The values of each graph that is open, from the outermost on.
    scopes: Vec<HashMap<&'a str, Binding>>,
}

/// Refuses a graph that has operators which are not supported, and lists them all.
pub fn check_operators(graph: &Graph) -> Result<()> {
    let missing = missing_operators(graph);
    if missing.iter().all(|name| unroll::OPERATORS.contains(name)) {
        return Ok(());
    }
    Err(unsupported(&missing))
}

fn missing_operators(graph: &Graph) -> BTreeSet<&str> {
    let own = graph.nodes.iter().map(|node| node.operator.as_str());
    let within = graph.nodes.iter().flat_map(Node::subgraphs).flat_map(missing_operators);
    own.filter(|name| operators::find(name).is_none()).chain(within).collect()
}

fn unsupported(names: &BTreeSet<&str>) -> Error {
    let names: Vec<_> = names.iter().copied().collect();
    Error::invalid(format!("these operators are not supported: {}", names.join(", ")))
}

impl<'a> Translator<'a> {
    /// Returns the outputs of the file's graph for these inputs.
    pub fn translate(
        draft: &'a mut Draft,
        graph: &'a Graph,
        opset: i64,
        inputs: Vec<Value>,
    ) -> Result<Vec<Value>> {
        let mut translator = Self { draft, opset, scopes: Vec::new() };
        let outputs = translator.graph(graph, inputs.into_iter().map(Binding::Tensor).collect())?;
        outputs.iter().map(Binding::tensor).collect()
    }

    fn graph(&mut self, graph: &'a Graph, inputs: Vec<Binding>) -> Result<Vec<Binding>> {
        if inputs.len() != graph.inputs.len() {
            return Err(Error::shape("the inputs of a subgraph", inputs.len(), graph.inputs.len()));
        }
        let needed: HashSet<_> =
            graph.nodes.iter().flat_map(Node::reads).chain(&graph.outputs).collect();
        let mut readers = HashMap::<&str, usize>::new();
        let reading_values = graph.nodes.iter().filter(|node| node.operator != "Shape");
        for name in reading_values.flat_map(Node::reads).chain(&graph.outputs) {
            *readers.entry(name).or_default() += 1;
        }
        self.draft.spend(NODE_COST * (1 + graph.nodes.len() + inputs.len() + readers.len()))?;

        let mut scope: HashMap<_, _> =
            graph.inputs.iter().map(|input| &*input.name).zip(inputs).collect();
        for (name, tensor) in &graph.initializers {
            self.draft.enter(name);
            let value = Value::of_tensor(self.draft, tensor, Some(name));
            let value = value.map_err(|error| error.within(format_args!("tensor `{name}`")))?;
            self.draft.bind(value.id, name, false);
            scope.insert(name, Binding::Tensor(value));
        }
        self.scopes.push(scope);
        for node in &graph.nodes {
            self.draft
                .enter(node.outputs.iter().find(|name| !name.is_empty()).unwrap_or(&node.operator));
            let outputs = self.node(graph, node, &needed).map_err(|error| error.within(node))?;
            let mut outputs = outputs.into_iter();
            for (place, name) in node.outputs.iter().enumerate() {
                let count = readers.get(&**name).copied().unwrap_or(0);
                match outputs.next() {
                    Some(output) if !name.is_empty() => self.bind(name, output, count > 1),
                    None if needed.contains(name) => {
                        return Err(Error::invalid(format!(
                            "{node}: its output {place} is not supported"
                        )));
                    }
                    _ => {}
                }
            }
        }
        let outputs = graph.outputs.iter().map(|name| self.find(name).cloned()).collect();
        self.scopes.pop();
        outputs
    }

    fn bind(&mut self, name: &'a str, binding: Binding, is_shared: bool) {
        if let Binding::Tensor(value) = &binding {
            self.draft.bind(value.id, name, is_shared);
        }
        self.scopes.last_mut().expect("a graph is open").insert(name, binding);
    }

    fn find(&self, name: &str) -> Result<&Binding> {
        let binding = self.scopes.iter().rev().find_map(|scope| scope.get(name));
        binding.ok_or_else(|| Error::invalid(format!("nothing defines the value `{name}`")))
    }

    /// Returns the tensor of this name, unless the name is empty.
    fn optional(&self, name: &str) -> Result<Option<Value>> {
        (!name.is_empty()).then(|| self.find(name)?.tensor()).transpose()
    }

    fn node(
        &mut self,
        graph: &'a Graph,
        node: &'a Node,
        needed: &HashSet<&String>,
    ) -> Result<Vec<Binding>> {
        let Some(operator) = operators::find(&node.operator) else {
            return self.unroll(node).map_err(|cause| {
                cause.within(format_args!(
                    "{}, unless all that they depend on is fixed",
                    unsupported(&missing_operators(graph))
                ))
            });
        };
        let is_known = |name: &&String| operator.attributes.split(' ').any(|own| own == *name);
        if let Some(name) = node.attributes.keys().find(|name| !is_known(name)) {
            return Err(Error::invalid(format!("its attribute `{name}` is not supported")));
        }
        let inputs =
            node.inputs.iter().map(|name| self.optional(name)).collect::<Result<Vec<_>>>()?;
        let element = inputs.iter().flatten().next().map_or(Element::F32, |first| first.element);
        let mut call = Call {
            draft: self.draft,
            node,
            opset: self.opset,
            needed,
            inputs,
            element,
            later_outputs: Vec::new(),
        };
        let id = (operator.translate)(&mut call)?;
        let first = Value { id: patterns::recognize(call.draft, id)?, element: call.element };
        Ok([first].into_iter().chain(call.later_outputs).map(Binding::Tensor).collect())
    }
}

impl Binding {
    fn tensor(&self) -> Result<Value> {
        match self {
            Self::Tensor(value) => Ok(*value),
            _ => Err(Error::invalid("a sequence stands where a tensor must")),
        }
    }
}
