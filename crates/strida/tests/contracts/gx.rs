//! GX's `kernels`. A factory checks an operation once, without data, and gives a kernel with the shape of its result.
//! Operators mean what Go's do.

use std::alloc::System;
use std::sync::Arc;

use strida::prelude::*;
use strida::{
    Buffer, Context, CpuOptions, Element, ErrorKind, Guard, Kernel, Kind, Result, Scalar, Size, TensorType, bf16,
    prepare, prepare_symbolic,
};

use crate::check::{exact, near, refused};
use crate::signed;

/// A GX shape includes the dtype.
type Shape = TensorType;

/// A `Unary`, `Binary` or `NAry` kernel, and the shape of its result.
type Prepared = (Kernel<'static>, Shape);

fn with_shape(kernel: Result<Kernel<'static>>) -> Result<Prepared> {
    let kernel = kernel?;
    let shape = kernel.outputs()?.remove(0);
    Ok((kernel, shape))
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Factory(DType);

fn factory_for(dtype: DType) -> Factory {
    Factory(dtype)
}

impl Factory {
    /// Joins `count` atoms into a vector.
    fn concat(self, dtype: DType, count: usize) -> Result<Prepared> {
        with_shape(prepare(vec![Shape::new(dtype, []); count], |atoms| strida::stack(&atoms, 0)))
    }

    fn cast(self, target: DType, dims: &[usize]) -> Result<(Prepared, Factory)> {
        Ok((with_shape(prepare(Shape::new(self.0, dims), move |x| x.cast(target)))?, factory_for(target)))
    }

    fn slice(self, shape: &Shape, index: usize) -> Result<Prepared> {
        with_shape(prepare(shape.clone(), move |x| x.slice(s![index])))
    }

    fn reshape(self, shape: &Shape, dims: &[usize]) -> Result<Prepared> {
        let dims = dims.to_vec();
        with_shape(prepare(shape.clone(), move |x| x.reshape(&dims)))
    }

    /// Only the result's shape is given. Each of the operand's lengths is the result's or one, so it is a variable.
    fn broadcast_in_dim(self, target: &Shape, axes: &[usize]) -> (Kernel<'static>, Shape) {
        let lengths = axes.iter().map(|axis| Size::variable(&axis.to_string(), 0..=usize::MAX));
        let (dims, dims_of_operand) = (target.shape.clone(), signed(axes));
        let operand = TensorType::symbolic(self.0, lengths);
        (prepare_symbolic(operand, move |x, _| x.broadcast_in_dim(&dims, &dims_of_operand)), target.clone())
    }

    fn unary_op(self, token: &'static str, shape: &Shape) -> Result<Prepared> {
        with_shape(prepare(shape.clone(), move |x| match token {
            "+" => x.positive(),
            "-" => -x,
            "!" | "^" => !x,
            _ => unreachable!("{token} is not a unary operator"),
        }))
    }

    fn binary_op(self, token: &'static str, x: &Shape, y: &Shape) -> Result<Prepared> {
        with_shape(prepare([x.clone(), y.clone()], move |[x, y]| match token {
            "+" => x + y,
            "-" => x - y,
            "*" => x * y,
            "/" if self.0.kind() == Kind::Integer => x.trunc_divide(y),
            "/" => x / y,
            "%" => x % y,
            "&" | "&&" => x & y,
            "|" | "||" => x | y,
            "^" => x ^ y,
            "&^" => x & !y,
            "<<" => x << y,
            ">>" => x >> y,
            "==" => x.equal(y),
            "!=" => x.not_equal(y),
            "<" => x.less(y),
            "<=" => x.less_equal(y),
            ">" => x.greater(y),
            ">=" => x.greater_equal(y),
            _ => unreachable!("{token} is not a binary operator"),
        }))
    }

    fn math(self) -> MathFactory {
        MathFactory(self.0)
    }
}

struct MathFactory(DType);

impl MathFactory {
    /// A kernel for any shape, so it is not prepared.
    fn kernelize(self, function: fn(f64) -> f64) -> impl Fn(&Tensor) -> Result<Tensor> {
        move |x| x.cast(DType::F64).map_elements(function).cast(self.0)
    }
}

/// The methods of `Array`. Its `String` is `Display`.
mod array {
    use super::*;

    pub(super) fn factory(array: &Tensor) -> Factory {
        factory_for(array.dtype())
    }

    pub(super) fn shape(array: &Tensor) -> Shape {
        Shape::of(array)
    }

    pub(super) fn buffer(array: &Tensor) -> Result<Vec<u8>> {
        Ok(array.contiguous()?.as_bytes()?.to_vec())
    }

    pub(super) fn to_atom(array: &Tensor) -> Result<Scalar> {
        array.to_scalar()
    }

    pub(super) fn to_float_number(array: &Tensor) -> Result<f64> {
        array.cast(DType::F64).item()
    }
}

fn new_array_from_raw(data: &[u8], shape: &Shape) -> Result<Tensor> {
    Tensor::from_bytes(data, shape.dtype, &shape.shape)
}

/// `ToAlgebraicArray`, `ToFloatArray`, `ToIntegerArray`, `ToBfloat16Array` and `ToBoolArray`.
fn to_array<T: Element>(values: &[T], dims: &[usize]) -> Result<Tensor> {
    Tensor::from_slice(values, dims)
}

/// `ToFloatAtom`, `ToIntegerAtom`, `ToBfloat16Atom` and `ToBoolAtom`.
fn atom<T: Element>(value: T) -> Result<Tensor> {
    Tensor::new(value)
}

fn zero(shape: &Shape) -> Result<Tensor> {
    Tensor::zeros(&shape.shape, shape.dtype)
}

struct Allocator(Context);

fn allocator() -> Allocator {
    Allocator(Context::cpu(CpuOptions { allocator: Some(Arc::new(System)), ..CpuOptions::default() }))
}

impl Allocator {
    fn allocate(&self, shape: &Shape) -> Result<Handle> {
        new_buffer(&self.0.scope(|| Tensor::empty(&shape.shape, shape.dtype))?)
    }
}

/// GX's `Buffer`, which is also its `Handle`. `Release` is the guard's.
struct Handle(Buffer);

fn new_buffer(array: &Tensor) -> Result<Handle> {
    Buffer::new(array.contiguous()?).map(Handle)
}

fn to_buffer<T: Element>(values: Vec<T>, shape: &Shape) -> Result<Handle> {
    new_buffer(&Tensor::from_vec(values, &shape.shape)?)
}

impl Handle {
    fn acquire(&self) -> Option<Guard> {
        self.0.acquire().ok()
    }

    fn free(&self) -> Result<()> {
        self.0.free()
    }

    fn kernel_value(&self) -> Result<Tensor> {
        self.0.read()
    }

    fn shape(&self) -> Shape {
        Shape::new(self.0.dtype(), self.0.shape())
    }

    fn to_device(&self, device: &Context) -> Result<Handle> {
        self.0.to_context(device).map(Handle)
    }

    fn to_host(&self, target: &Handle) -> Result<()> {
        self.0.copy_to(&target.0)
    }
}

/// Runs a kernel, and checks that the result has the shape that came with it.
fn run((kernel, shape): &Prepared, operands: &[&Tensor]) -> Result<Tensor> {
    kernel.run(operands).inspect(|result| assert_eq!(&array::shape(result), shape))
}

#[test]
fn arrays_and_atoms_of_every_family() -> Result<()> {
    fn check<T: Element + PartialEq + std::fmt::Debug>(
        value: T,
        dtype: DType,
        scalar: Scalar,
        float: f64,
    ) -> Result<()> {
        let (matrix, one) = (to_array(&[value; 6], &[2, 3])?, atom(value)?);
        assert_eq!([array::shape(&matrix), array::shape(&one)], [Shape::new(dtype, [2, 3]), Shape::new(dtype, [])]);
        assert_eq!(array::factory(&matrix), factory_for(dtype));
        assert_eq!((array::to_atom(&one)?, array::to_float_number(&one)?), (scalar, float));
        refused(array::to_atom(&matrix), ErrorKind::Shape);
        refused(array::to_float_number(&matrix), ErrorKind::Shape);
        assert_eq!(array::buffer(&zero(&array::shape(&matrix))?)?, vec![0; 6 * size_of::<T>()]);
        exact(Ok(matrix), &[2, 3], &[value; 6]);
        Ok(())
    }
    check(true, DType::Bool, Scalar::Bool(true), 1.0)?;
    check(-3i32, DType::I32, Scalar::Integer(-3), -3.0)?;
    check(-3i64, DType::I64, Scalar::Integer(-3), -3.0)?;
    check(3u32, DType::U32, Scalar::Integer(3), 3.0)?;
    check(u64::MAX, DType::U64, Scalar::Integer(u64::MAX.into()), u64::MAX as f64)?;
    check(bf16::from_f32(1.5), DType::BF16, Scalar::Float(1.5), 1.5)?;
    check(0.25f32, DType::F32, Scalar::Float(0.25), 0.25)?;
    check(0.1, DType::F64, Scalar::Float(0.1), 0.1)?;
    assert_eq!(to_array(&[1, 2, 3, 4], &[2, 2])?.to_string(), "[[1 2]\n [3 4]]");
    Ok(())
}

#[test]
fn raw_bytes_go_in_and_come_out() -> Result<()> {
    let (bytes, shape) = ([0x3f80u16, 0xc020].map(u16::to_ne_bytes).concat(), Shape::new(DType::BF16, [2]));
    let x = new_array_from_raw(&bytes, &shape)?;
    assert_eq!(array::buffer(&x)?, bytes);
    exact(Ok(x), &[2], &[1.0, -2.5].map(bf16::from_f32));
    refused(new_array_from_raw(&bytes[1..], &shape), ErrorKind::Shape);
    Ok(())
}

#[test]
fn operators_mean_what_gos_do() -> Result<()> {
    let (factory, shape) = (factory_for(DType::I32), Shape::new(DType::I32, [4]));
    let (left, right) = ([-7, 7, 3, 2], [2, 2, 3, 5]);
    let (x, y) = (to_array(&left, &[4])?, to_array(&right, &[4])?);
    type Table<T, const N: usize> = [(&'static str, fn(i32, i32) -> T); N];
    let arithmetic: Table<i32, _> = [
        ("+", |x, y| x + y),
        ("-", |x, y| x - y),
        ("*", |x, y| x * y),
        ("/", |x, y| x / y),
        ("%", |x, y| x % y),
        ("&", |x, y| x & y),
        ("|", |x, y| x | y),
        ("^", |x, y| x ^ y),
        ("&^", |x, y| x & !y),
        ("<<", |x, y| x << y),
        (">>", |x, y| x >> y),
    ];
    for (token, reference) in arithmetic {
        let expected = [0, 1, 2, 3].map(|i| reference(left[i], right[i]));
        exact(run(&factory.binary_op(token, &shape, &shape)?, &[&x, &y]), &[4], &expected);
    }
    let comparisons: Table<bool, _> = [
        ("==", |x, y| x == y),
        ("!=", |x, y| x != y),
        ("<", |x, y| x < y),
        ("<=", |x, y| x <= y),
        (">", |x, y| x > y),
        (">=", |x, y| x >= y),
    ];
    for (token, reference) in comparisons {
        let expected = [0, 1, 2, 3].map(|i| reference(left[i], right[i]));
        exact(run(&factory.binary_op(token, &shape, &shape)?, &[&x, &y]), &[4], &expected);
    }
    for (token, expected) in [("+", left), ("-", left.map(|x| -x)), ("^", left.map(|x| !x))] {
        exact(run(&factory.unary_op(token, &shape)?, &[&x]), &[4], &expected);
    }

    let (p, q) = (to_array(&[true, true, false], &[3])?, to_array(&[true, false, false], &[3])?);
    let (factory, shape) = (array::factory(&p), array::shape(&p));
    exact(run(&factory.binary_op("&&", &shape, &shape)?, &[&p, &q]), &[3], &[true, false, false]);
    exact(run(&factory.binary_op("||", &shape, &shape)?, &[&p, &q]), &[3], &[true, true, false]);
    exact(run(&factory.unary_op("!", &shape)?, &[&p]), &[3], &[false, false, true]);
    Ok(())
}

#[test]
fn a_kernel_runs_many_times_and_pairs_atoms_with_arrays() -> Result<()> {
    let (one, pair) = (Shape::new(DType::BF16, []), Shape::new(DType::BF16, [2]));
    let quotient = factory_for(DType::BF16).binary_op("/", &one, &pair)?;
    let divisors = to_array(&[2.0, -8.0].map(bf16::from_f32), &[2])?;
    for x in [1.0, 6.0] {
        exact(run(&quotient, &[&atom(bf16::from_f32(x))?, &divisors]), &[2], &[x / 2.0, x / -8.0].map(bf16::from_f32));
    }
    Ok(())
}

#[test]
fn factories_move_and_convert_data() -> Result<()> {
    let x = to_array(&[1.5, -2.5, 3.5, 4.5, 5.5, 6.5], &[2, 3])?;
    let (factory, shape) = (array::factory(&x), array::shape(&x));
    exact(run(&factory.concat(DType::F64, 3)?, &[&atom(1.0)?, &atom(2.0)?, &atom(3.0)?]), &[3], &[1.0, 2.0, 3.0]);
    exact(run(&factory.slice(&shape, 1)?, &[&x]), &[3], &[4.5, 5.5, 6.5]);
    exact(run(&factory.reshape(&shape, &[3, 2])?, &[&x]), &[3, 2], &[1.5, -2.5, 3.5, 4.5, 5.5, 6.5]);

    let (cast, integers) = factory.cast(DType::I64, &[2, 3])?;
    let negated = run(&integers.unary_op("-", &cast.1)?, &[&run(&cast, &[&x])?]);
    exact(negated, &[2, 3], &[-1i64, 2, -3, -4, -5, -6]);

    let spread = factory.broadcast_in_dim(&shape, &[0]);
    exact(run(&spread, &[&to_array(&[1.0, 2.0], &[2])?]), &[2, 3], &[1.0, 1.0, 1.0, 2.0, 2.0, 2.0]);
    exact(run(&spread, &[&to_array(&[7.0], &[1])?]), &[2, 3], &[7.0; 6]);
    refused(run(&spread, &[&to_array(&[7.0; 3], &[3])?]), ErrorKind::Shape);
    exact(run(&factory.broadcast_in_dim(&shape, &[]), &[&atom(4.0)?]), &[2, 3], &[4.0; 6]);
    Ok(())
}

#[test]
fn a_factory_refuses_types_and_a_kernel_refuses_values() -> Result<()> {
    let (factory, pair, floats) = (factory_for(DType::I32), Shape::new(DType::I32, [2]), Shape::new(DType::F32, [2]));
    refused(factory.binary_op("+", &pair, &Shape::new(DType::I32, [3])), ErrorKind::Shape);
    refused(factory_for(DType::F32).binary_op("&", &floats, &floats), ErrorKind::DType);
    refused(factory.reshape(&pair, &[3]), ErrorKind::Shape);
    refused(factory.slice(&pair, 2), ErrorKind::Index);

    let (quotient, x) = (factory.binary_op("/", &pair, &pair)?, to_array(&[4, 2], &[2])?);
    refused(run(&quotient, &[&x, &zero(&pair)?]), ErrorKind::ZeroDivision);
    refused(run(&quotient, &[&x, &zero(&floats)?]), ErrorKind::DType);
    exact(run(&quotient, &[&x, &x]), &[2], &[1, 1]);
    Ok(())
}

#[test]
fn a_scalar_function_becomes_a_kernel_of_any_float_type() -> Result<()> {
    let root = |dtype| factory_for(dtype).math().kernelize(f64::cbrt);
    near(root(DType::F64)(&to_array(&[8.0, -27.0], &[2, 1])?), &[2, 1], &[2.0, -3.0]);
    exact(root(DType::F32)(&atom(64f32)?), &[], &[4f32]);
    exact(root(DType::BF16)(&to_array(&[bf16::from_f32(0.125)], &[1])?), &[1], &[bf16::from_f32(0.5)]);
    Ok(())
}

#[test]
fn an_acquired_buffer_excludes_every_other_access() -> Result<()> {
    let shape = Shape::new(DType::U32, [2]);
    let buffer = to_buffer(vec![0u32, 5], &shape)?;
    let before = buffer.kernel_value();
    let count = || {
        for _ in 0..500 {
            let mut guard = buffer.acquire().unwrap();
            let seen = guard.elements::<u32>().unwrap()[0];
            std::thread::yield_now();
            guard[..4].copy_from_slice(&(seen + 1).to_ne_bytes());
            guard.release();
        }
    };
    std::thread::scope(|scope| drop([(); 3].map(|()| scope.spawn(count))));
    assert_eq!(buffer.shape(), shape);
    exact(buffer.kernel_value(), &[2], &[1500u32, 5]);
    exact(before, &[2], &[0u32, 5]);
    Ok(())
}

#[test]
fn a_buffer_goes_to_a_device_and_back_and_is_freed() -> Result<()> {
    let (allocator, device) = (allocator(), Context::cpu(CpuOptions::default()));
    let source = new_buffer(&to_array(&[1i64, 2, 3], &[3])?)?;
    let (there, target) = (source.to_device(&device)?, allocator.allocate(&source.shape())?);
    source.free()?;
    assert!(source.acquire().is_none() && source.kernel_value().is_err());
    assert_eq!(there.kernel_value()?.context(), &device);

    there.to_host(&target)?;
    refused(there.to_host(&allocator.allocate(&Shape::new(DType::I64, [2]))?), ErrorKind::Shape);
    assert_eq!(*target.acquire().unwrap(), [1i64, 2, 3].map(i64::to_ne_bytes).concat());
    assert_eq!(allocator.0.memory_use().live, 24);
    target.free()?;
    assert_eq!(allocator.0.memory_use().live, 0);
    Ok(())
}
