//! Short ways to write the parts of [`Layer`](crate::layer::Layer) that many layers have alike.

/// Promises that the layer keeps rows apart. It may also give the layer's kind, and then the name of
/// the field that holds its parameters.
macro_rules! basics {
    () => {
        fn keeps_rows_apart(&self) -> bool {
            true
        }
    };
    ($kind:literal $(, $params:ident)?) => {
        basics!();

        fn kind(&self) -> &'static str {
            $kind
        }

        $(
            fn params(&self) -> &[$crate::param::Param] {
                &self.$params
            }

            fn params_mut(&mut self) -> &mut [$crate::param::Param] {
                &mut self.$params
            }
        )?
    };
}
pub(crate) use basics;

/// Declares a [`LayerRecord`](crate::layer::LayerRecord): its type, its name in files, its fields,
/// and the layer that it makes from them.
macro_rules! record {
    ($type:ident($name:literal) $({ $($(#[$meta:meta])* $field:ident: $field_type:ty),* $(,)? })? => $layer:expr) => {
        record!(@struct $type $({ $($(#[$meta])* $field: $field_type,)* })?);

        impl $crate::layer::LayerRecord for $type {
            const NAME: &'static str = $name;

            fn into_layer(self) -> $crate::Result<impl $crate::layer::Layer + Clone> {
                $(let Self { $($field),* } = self;)?
                Ok($layer)
            }
        }
    };
    (@struct $type:ident) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        pub(crate) struct $type;
    };
    (@struct $type:ident $fields:tt) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        pub(crate) struct $type $fields
    };
}
pub(crate) use record;

/// Makes a public layer of a tuple struct, whose one field is a private layer that does the work.
macro_rules! delegate_layer {
    ($($name:ident),*) => {$(
        impl $crate::layer::Layer for $name {
            fn kind(&self) -> &'static str {
                self.0.kind()
            }

            fn output_shape(&self, inputs: &[$crate::Shape]) -> $crate::Result<$crate::Shape> {
                self.0.output_shape(inputs)
            }

            fn forward(&self, pass: &mut $crate::layer::Forward<'_>) -> $crate::Result<()> {
                self.0.forward(pass)
            }

            fn backward(&self, pass: &mut $crate::layer::Backward<'_>) -> $crate::Result<()> {
                self.0.backward(pass)
            }

            fn params(&self) -> &[$crate::layer::Param] {
                self.0.params()
            }

            fn params_mut(&mut self) -> &mut [$crate::layer::Param] {
                self.0.params_mut()
            }

            fn operands(&self, inputs: &[$crate::Shape]) -> &[$crate::layer::Operand] {
                self.0.operands(inputs)
            }

            fn multiplications(&self, inputs: &[$crate::Shape]) -> u64 {
                self.0.multiplications(inputs)
            }

            fn keeps_rows_apart(&self) -> bool {
                self.0.keeps_rows_apart()
            }

            fn mixes_rows(&self, inputs: &[$crate::Shape]) -> bool {
                self.0.mixes_rows(inputs)
            }

            fn properties(&self) -> $crate::layer::Properties<'_> {
                self.0.properties()
            }

            fn stepping(&self, inputs: &[$crate::Shape]) -> $crate::layer::Stepping {
                self.0.stepping(inputs)
            }

            fn record(&self) -> $crate::Result<$crate::layer::Record> {
                self.0.record()
            }

            fn export(
                &self,
                onnx: &mut $crate::onnx::Program,
                node: &$crate::onnx::OnnxOperands<'_>,
            ) -> $crate::Result<String> {
                self.0.export(onnx, node)
            }

            fn finish_init(&mut self) {
                self.0.finish_init()
            }

            fn prepare_for_serving(&mut self) -> $crate::Result<()> {
                self.0.prepare_for_serving()
            }
        }
    )*};
}
pub(crate) use delegate_layer;
