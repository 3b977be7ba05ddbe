//! What the transforms promise around the rules: nesting, branching, custom rules, corners and errors.

use std::cell::RefCell;

use strida::linalg::{Extent, Triangle};
use strida::prelude::*;
use strida::quantized::{Format, Scheme};
use strida::{
    Buffer, Combine, ErrorKind, Result, TensorType, c128, checkpoint, compile, custom_jvp, custom_vjp, grad, jvp,
    prepare, value_and_grad, vjp,
};

use super::differences::{first_order, parts, random, to_second_order};
use crate::catalogue;
use crate::draw::{fusing_from, on_gpu, pick};

fn number(value: f64) -> Tensor {
    Tensor::new(value).unwrap()
}

/// The gradient of the sum of `function` at `at`.
fn slopes<const N: usize>(function: impl Fn(Tensor) -> Result<Tensor>, at: [f64; N]) -> Vec<f64> {
    grad(|x| function(x).sum(..))(Tensor::new(at).unwrap()).to_vec().unwrap()
}

/// The same by forward mode.
fn forward_slopes<const N: usize>(function: impl Fn(Tensor) -> Result<Tensor>, at: [f64; N]) -> Vec<f64> {
    let along = |place| Tensor::new(std::array::from_fn::<_, N, _>(|other| f64::from(other == place))).unwrap();
    let slope = |place| jvp(|x| function(x).sum(..), Tensor::new(at).unwrap(), along(place)).unwrap().1;
    (0..N).map(|place| slope(place).item().unwrap()).collect()
}

#[test]
fn levels_nest_without_confusing_their_arguments() -> Result<()> {
    let sine = |x: Tensor| x.sin();
    assert_eq!(grad(grad(grad(grad(sine))))(number(0.5)).item::<f64>()?, number(0.5).sin().item::<f64>()?);
    // The inner derivative is 1 whatever x is, so this is x itself.
    assert_eq!(slopes(|x| &x * grad(|y| &x.sum(..)? + y)(number(1.0)), [3.0]), [1.0]);
    let forward = |x: Tensor| &x * jvp(|y: Tensor| &x * y, x.clone(), number(1.0))?.1;
    assert_eq!(jvp(forward, number(3.0), number(1.0))?.1.item::<f64>()?, 6.0);
    assert_eq!(slopes(|x| x.stop_gradient() * x, [3.0]), [3.0]);
    assert_eq!(grad(grad(|x: Tensor| x.stop_gradient() * x))(number(3.0)).item::<f64>()?, 0.0);
    Ok(())
}

#[test]
fn a_function_may_branch_on_its_values_unless_it_is_compiled() -> Result<()> {
    let halve_until_small = |mut x: Tensor| {
        while x.item::<f64>()? > 1.0 {
            x = (x / 2.0)?;
        }
        Ok(x)
    };
    assert_eq!(grad(halve_until_small)(number(5.0)).item::<f64>()?, 0.125);
    assert_eq!(compile(grad(halve_until_small)).call(&[&number(5.0)]).unwrap_err().kind(), ErrorKind::Trace);
    Ok(())
}

#[test]
fn compiled_and_prepared_functions_are_differentiated_through_arguments_and_captures() -> Result<()> {
    let (cube, two) = (compile(|x: Tensor| x.pow(3)), number(2.0));
    let kernel = prepare(TensorType::new(DType::F64, []), |x: Tensor| x.pow(3))?;
    assert_eq!(cube.call(&[&two]).item::<f64>()?, 8.0);
    assert_eq!(grad(|x: Tensor| cube.call(&[&x]) + kernel.run(&[&x])?)(two.clone()).item::<f64>()?, 24.0);
    assert_eq!(grad(|w: Tensor| compile(|x: Tensor| x * &w).call(&[&two]))(number(5.0)).item::<f64>()?, 2.0);

    let weight = Buffer::new(number(1.0))?;
    let scale = compile(|x: Tensor| x * weight.read());
    for value in [3.0, 4.0] {
        weight.write(value)?;
        assert_eq!(scale.call(&[&two]).item::<f64>()?, 2.0 * value);
    }
    let through_a_capture = |w: Tensor| weight.write(w).and_then(|()| scale.call(&[&two]));
    assert_eq!(grad(through_a_capture)(number(5.0)).item::<f64>()?, 2.0);
    assert_eq!(scale.call(&[&two]).item::<f64>()?, 10.0);
    Ok(())
}

#[test]
fn tensors_that_outlive_their_function_are_plain_values() -> Result<()> {
    let (kept, mean) = (RefCell::new(Vec::new()), Buffer::new(Tensor::zeros([2], DType::F64)?)?);
    let loss = |x: Tensor| {
        kept.borrow_mut().push(x.exp()?);
        mean.slice(s![0])?.write(mean.slice(s![0])?.read() + x.sum(..)?)?;
        Ok([(x * mean.slice(s![0])?.read()).sum(..)?, Tensor::new(7)?])
    };
    for expected in [2.0, 3.0] {
        let ([_, extra], gradient) = value_and_grad(loss)(Tensor::new([1.0])?)?;
        assert_eq!((gradient.to_vec::<f64>()?, extra.item::<i32>()?), (vec![expected], 7));
    }
    let mut left = kept.borrow_mut().remove(0);
    assert!(!left.is_tracked() && !(&left + 1.0)?.is_tracked());
    assert_eq!(slopes(|x| x * &left, [0.0]), left.to_vec::<f64>()?);
    left.slice_assign(s![0], 4.0)?;
    assert_eq!((left.to_vec::<f64>()?, mean.read().to_vec::<f64>()?), (vec![4.0], vec![2.0, 0.0]));
    Ok(())
}

#[test]
fn a_pullback_sees_captured_buffers_as_they_were() -> Result<()> {
    let weights = Buffer::new(Tensor::new([2.0, 3.0])?)?;
    let (_, pullback) = vjp(|x: Tensor| x * weights.read(), Tensor::new([1.0, 1.0])?)?;
    weights.write(0.0)?;
    for scale in [1.0, 10.0] {
        assert_eq!(pullback.call(Tensor::full([2], scale, DType::F64)?).to_vec::<f64>()?, [2.0 * scale, 3.0 * scale]);
    }
    Ok(())
}

#[test]
fn threads_may_share_the_work_of_one_function() {
    let in_threads = |x: Tensor| {
        std::thread::scope(|scope| {
            let parts = [1.0, 2.0, 3.0].map(|by| (by, &x)).map(|(by, x)| scope.spawn(move || (x * by).square()));
            parts.into_iter().try_fold(number(0.0), |sum, part| sum + part.join().unwrap())
        })
    };
    assert_eq!(slopes(in_threads, [1.0, 2.0]), [28.0, 56.0]);
}

#[test]
fn a_custom_rule_serves_both_modes_and_every_order() -> Result<()> {
    // Both claim that the derivative of x² is x³.
    let pulled = custom_vjp(|x: Tensor| x.square(), |x, _, g| x.pow(3) * g);
    let pushed = custom_jvp(|x: Tensor| x.square(), |x, t| Ok((x.square()?, (x.pow(3) * t)?)));
    for function in [&pulled as &dyn Fn(Tensor) -> Result<Tensor>, &pushed] {
        let forward = |x: Tensor| Ok(jvp(function, x, number(1.0))?.1);
        assert_eq!(function(number(2.0)).item::<f64>()?, 4.0);
        assert_eq!([grad(function)(number(2.0)).item::<f64>()?, forward(number(2.0)).item()?], [8.0; 2]);
        assert_eq!([grad(grad(function))(number(2.0)).item::<f64>()?, grad(forward)(number(2.0)).item()?], [12.0; 2]);
    }
    let wrong = custom_vjp(|x: Tensor| x.sum(..), |_, _, g| Ok(g));
    assert_eq!(
        grad(wrong)(Tensor::new([1.0, 2.0])?).unwrap_err().to_string(),
        "custom_vjp: expected cotangent 0 to be f64[2]: f64[]"
    );
    Ok(())
}

#[test]
fn a_rule_that_looks_at_its_tangent_never_gives_a_false_zero() {
    let double = |x: Tensor| x * 2.0;
    let unless_zero = move |t: Tensor| if t.not_equal(0.0).any(..).item()? { double(t) } else { Ok(number(0.0)) };
    assert_eq!(slopes(custom_jvp(double, |x, t| Ok((double(x)?, unless_zero(t)?))), [1.0]), [2.0]);
    assert_eq!(forward_slopes(custom_vjp(double, move |_, _, g| unless_zero(g)), [1.0]), [2.0]);

    let by_reading = custom_vjp(double, |_, _, g: Tensor| Tensor::new(2.0 * g.item::<f64>()?));
    assert_eq!(grad(&by_reading)(number(1.0)).item::<f64>().unwrap(), 2.0);
    let refusal = jvp(by_reading, number(1.0), number(1.0)).unwrap_err().to_string();
    assert!(refusal.starts_with("item: a custom rule that reads"), "{refusal}");
}

#[test]
fn a_checkpoint_refuses_what_it_would_get_wrong() -> Result<()> {
    let refusal = |function: &dyn Fn(Tensor) -> Result<Tensor>| grad(function)(number(1.0)).unwrap_err().to_string();
    let captures = |x: Tensor| {
        let captured = x.clone();
        checkpoint(move |y: Tensor| y * &captured)(x)
    };
    assert!(refusal(&captures).starts_with("checkpoint: the function captures"));

    let side = Buffer::new(number(2.0))?;
    let [written, read] = [side.clone(), side.clone()];
    let leaks = checkpoint(move |x: Tensor| written.write(&x).and_then(|()| x.square()));
    assert!(refusal(&|x| leaks(x) + side.read()?).starts_with("checkpoint: a value left"));
    assert!(refusal(&|x| leaks(x).and_then(|_| side.read())).starts_with("checkpoint: a value left"));

    let scales = checkpoint(move |x: Tensor| x * read.read());
    let changes = |x: Tensor| scales(x).and_then(|y| side.write(5.0).map(|()| y));
    assert!(refusal(&changes).starts_with("checkpoint: the function gave other results"));
    for mask in [-1e30, f64::NEG_INFINITY, f64::NAN] {
        side.write(2.0)?;
        let masked = |x: Tensor| changes((x + Tensor::new([0.0, mask]))?.multiply(0.1)?).sum(..);
        assert!(refusal(&masked).starts_with("checkpoint: the function gave other results"));
    }
    assert_eq!(grad(grad(|x| scales(x).square()))(number(1.0)).item::<f64>()?, 50.0);
    Ok(())
}

#[test]
fn corners_get_the_usual_subgradients() {
    assert_eq!(slopes(|x| x.relu(), [0.0, -1.0, 1.0]), [0.0, 0.0, 1.0]);
    assert_eq!(slopes(|x| x.abs(), [0.0, -1.0]), [0.0, -1.0]);
    assert_eq!(slopes(|x| x.maximum(1.0), [1.0, 0.0, 2.0]), [0.5, 0.0, 1.0]);
    assert_eq!(slopes(|x| x.max(..), [2.0, 1.0, 2.0]), [0.5, 0.0, 0.5]);
    assert_eq!(slopes(|x| x.max(..), [2.0, f64::NAN]), [0.0, 1.0]);
    assert_eq!(slopes(|x| x.cumulative_max(0), [2.0, 1.0, 2.0]), [2.0, 0.0, 1.0]);
    assert_eq!(
        slopes(|x| nn::max_pool(&x.reshape([1, 1, 4])?, &[2], Default::default()), [1.0, 1.0, 5.0, f64::NAN]),
        [1.0, 0.0, 0.0, 1.0]
    );
    assert_eq!(slopes(|x| x.pow(Tensor::new([0.0, 1.0, 2.0])), [0.0; 3]), [0.0, 1.0, 0.0]);
    assert_eq!(slopes(|x| x.pow(0.5), [0.0, 4.0]), [f64::INFINITY, 0.25]);
    assert_eq!(slopes(|x| x.sigmoid() + x.tanh()? + x.silu()? + x.gelu()? + x.gelu_tanh()?, [-1e4, 1e4]), [0.0, 3.0]);
    assert_eq!(slopes(|x| nn::logsumexp(&x, 0), [f64::NEG_INFINITY, 1000.0]), [0.0, 1.0]);
}

#[test]
fn lengths_are_flat_at_zero_in_both_modes() {
    let lengths: [&dyn Fn(Tensor) -> Result<Tensor>; 5] = [
        &|x| linalg::norm(&x),
        &|x| linalg::vector_norm(&x, 3.0, ..),
        &|x| linalg::vector_norm(&x, 0.5, ..),
        &|x| x.std(.., 0.0),
        &|x| x.nanstd(.., 0.0),
    ];
    for length in lengths {
        assert_eq!([slopes(length, [0.0; 2]), forward_slopes(length, [0.0; 2])], [[0.0; 2]; 2]);
    }
    assert_eq!([slopes(lengths[2], [0.0, 4.0]), forward_slopes(lengths[2], [0.0, 4.0])], [[0.0, 1.0]; 2]);
}

#[test]
fn a_determinant_has_every_derivative_at_singular_matrices() -> Result<()> {
    let rng = &mut fastrand::Rng::with_seed(7);
    let determinant = |all: Vec<Tensor>| Ok(vec![linalg::det(&all[0])?]);
    let slope = |all: Vec<Tensor>| Ok(vec![grad(|a: Tensor| linalg::det(&a).real().sum(..))(all[0].clone())?]);
    let of_each_rank = Tensor::eye(3, DType::F64).multiply(Tensor::ones([4, 3], DType::F64).tril(-1).unsqueeze(1))?;
    let rounded = Tensor::arange(1, 10, 1, DType::F64).divide(10.0).reshape([3, 3])?;
    let complex = random(rng, &[4, 2], DType::C128).matmul(&random(rng, &[2, 4], DType::C128))?;
    for at in [of_each_rank, rounded, complex].map(|at| [at]) {
        assert_eq!(to_second_order(rng, &determinant, &at)?, None);
        assert_eq!(to_second_order(rng, &slope, &at)?, None);
    }
    Ok(())
}

#[test]
fn products_with_zeros_have_exact_derivatives_to_second_order() {
    let rng = &mut fastrand::Rng::with_seed(1);
    let at = Tensor::new([[2.0, 0.0, 0.0, 0.0], [3.0, 4.0, 0.0, 0.0], [5.0, 6.0, 7.0, 0.0]]).unwrap();
    let rows = Tensor::zeros([3, 4], DType::I64).unwrap();
    let products = |all: Vec<Tensor>| {
        let scattered = all[0].slice(s![..1]).add(1.0).scatter_along(&rows, &all[0], 0, Combine::Multiply);
        let singular = linalg::det(&all[0].slice(s![.., 1..])?);
        Ok(vec![all[0].prod(0)?, all[0].cumulative_prod(0)?, all[0].cumulative_prod(1)?, scattered?, singular?])
    };
    assert_eq!(to_second_order(rng, &products, &[at]).unwrap(), None);
}

#[test]
fn repeated_eigenvalues_matter_only_if_their_vectors_are_used() -> Result<()> {
    let a = Tensor::new([[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 3.0]])?;
    let entry = |column: isize| {
        move |a: Tensor| linalg::eigh(&a, Triangle::Lower)?.vectors.slice(s![.., column]).sum(..).square()
    };
    assert_eq!(grad(entry(2))(a.clone()).to_vec::<f64>()?, [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 1.0, 0.0]);
    assert!(!grad(entry(0))(a.clone()).isfinite().all(..).item::<bool>()?);
    assert_eq!(
        grad(|a: Tensor| linalg::svdvals(&a).sum(..))(a).to_vec::<f64>()?,
        Tensor::eye(3, DType::F64).to_vec::<f64>()?
    );
    Ok(())
}

#[test]
fn complex_gradients_point_uphill() -> Result<()> {
    let z = Tensor::new(c128::new(3.0, 4.0))?;
    assert_eq!(grad(|z: Tensor| (z.conj() * z).real())(z.clone()).item::<c128>()?, c128::new(6.0, 8.0));
    assert_eq!(grad(|z: Tensor| z.square().imag())(z).item::<c128>()?, c128::new(8.0, 6.0));
    Ok(())
}

#[test]
fn what_has_no_derivative_is_an_error_that_names_it() -> Result<()> {
    let (x, wide) = (Tensor::new([1.0, 2.0])?, Tensor::new([[1.0, 2.0, 4.0], [3.0, 5.0, 7.0]])?);
    let complex = wide.slice(s![.., ..2]).complex(1.0).tril(0)?;
    let refusal =
        |function: &dyn Fn(Tensor) -> Result<Tensor>, at: &Tensor| grad(function)(at.clone()).unwrap_err().to_string();
    assert_eq!(refusal(&Ok, &x), "grad: expected a loss with no axes; sum it, or use `vjp`: f64[2]");
    assert_eq!(refusal(&|x| x.argmax(..), &x), "grad: expected a loss of a real float dtype: i64[]");
    assert_eq!(
        refusal(&|z| z.sum(..), &complex),
        "grad: expected a loss of a real float dtype: c128[]".replace("c128", &DType::C128.to_string())
    );
    assert_eq!(refusal(&Ok, &Tensor::new(1)?), "grad: argument 0 has no derivative; cast it to a float dtype: i32[]");
    let named = [
        (
            "quantize: the operation has no derivative",
            refusal(&|x| x.quantize(&Scheme::per_tensor(Format::Int8))?.dequantize().sum(..), &x),
        ),
        ("quantile: there is no derivative", refusal(&|q| wide.quantile(q / 4.0, .., Default::default()).sum(..), &x)),
        ("svd: the extra vectors", refusal(&|a| linalg::svd(&a, Extent::Full)?.vh.sum(..), &wide)),
        ("qr: the extra vectors", refusal(&|a| linalg::qr(&a, Extent::Full)?.q.sum(..), &wide.transpose())),
        (
            "eigh: the loss depends on the phases",
            refusal(&|a| linalg::eigh(&a, Triangle::Lower)?.vectors.imag().sum(..), &complex),
        ),
        (
            "jvp: expected tangent 0 to be f64[2]",
            jvp(|x: Tensor| x.exp(), x.clone(), number(1.0)).unwrap_err().to_string(),
        ),
    ];
    for (start, message) in named {
        assert!(message.starts_with(start), "{message}");
    }
    if !on_gpu() {
        assert!(
            refusal(&|x| x.map_elements(|x: f64| x.cbrt()).sum(..), &x)
                .starts_with("map_elements: the operation has no")
        );
        assert!(
            refusal(&|x| Buffer::new(x.clone())?.acquire().and_then(|_| x.sum(..)), &x)
                .contains("being differentiated")
        );
    }
    assert!(grad(|a: Tensor| linalg::svd(&a, Extent::Full)?.u.square().slice(s![0, 0]))(wide).is_ok());
    Ok(())
}

#[test]
fn no_operation_silently_drops_a_derivative() {
    let rng = &mut fastrand::Rng::with_seed(5);
    let (at, indices) = ([(); 2].map(|()| random(rng, &[5, 5], DType::F64)), Tensor::new([3i64, 0, 4, 1, 1]).unwrap());
    // Differences cannot see past the rounding of narrow dtypes, NaN, or the edge of a domain.
    let is_smooth =
        |name: &str| !["F16", "log()", "1e30", "matmul_quantized", "eigvals("].iter().any(|part| name.contains(part));
    let mut refused = Vec::new();
    for (name, operation) in catalogue::for_device(on_gpu()).filter(|(name, _)| is_smooth(name)) {
        match first_order(rng, &|all| Ok(vec![operation(&all[0], &all[1], &indices)?.cast(DType::C128)?]), &at) {
            Ok(problem) => assert_eq!(problem, None, "{name}"),
            Err(error) => refused.push(error.operation()),
        }
    }
    assert_eq!(refused, ["map_elements", "quantize", "quantile"][usize::from(on_gpu())..]);
}

#[test]
fn narrow_dtypes_and_fused_passes_agree_with_double_precision() -> Result<()> {
    let rng = &mut fastrand::Rng::with_seed(2);
    let shapes: [&[usize]; 4] = [&[3, 2, 12, 12], &[8, 2, 3, 3], &[25], &[25, 4]];
    let at = shapes.map(|shape| random(rng, shape, DType::F16));
    let loss = |[x, filters, gain, weights]: [Tensor; 4]| {
        let image = nn::avg_pool(&nn::conv(&x, &filters, Default::default()).gelu()?, &[2, 2], Default::default());
        let rows =
            nn::layer_norm(&image.reshape([3, 8, 25])?, nn::LayerNorm { weight: Some(&gain), ..Default::default() })?;
        let mixed = nn::attention(&rows, &rows, &rows.tanh()?, nn::Attention { causal: true, ..Default::default() });
        nn::cross_entropy(&mixed.matmul(&weights).mean(1)?, &Tensor::new([0, 3, 1])?, Default::default())
    };
    let gradients = |dtype| grad(loss)(at.each_ref().map(|x| x.cast(dtype).unwrap()));
    let exact = gradients(DType::F64)?;
    for (dtype, tolerance) in [(DType::F32, 1e-5), (DType::F16, 2e-2), (DType::BF16, 1e-1)] {
        for (ours, exact) in gradients(dtype)?.iter().zip(&exact) {
            let error = (linalg::norm(&(ours - exact)?) / linalg::norm(exact)?).item::<f64>()?;
            assert!(ours.dtype() == dtype && error < tolerance, "{dtype}: {error}");
        }
    }
    if !on_gpu() {
        let context = fusing_from(1, 2);
        let fused = grad(loss)(at.each_ref().map(|x| x.cast(DType::F64).to_context(&context).unwrap()))?;
        assert_eq!(parts(&fused), parts(&exact));
    }
    Ok(())
}

#[test]
fn a_product_with_quantised_weights_has_the_derivative_of_their_values() -> Result<()> {
    let rng = &mut fastrand::Rng::with_seed(3);
    let weights = random(rng, &[8, 4], DType::F32).quantize(&Scheme::per_tensor(Format::Int8))?;
    let x = random(rng, &[2, 3, 8], DType::F32);
    let ours = grad(|x: Tensor| x.matmul_quantized(&weights).square().sum(..))(x.clone());
    let plain = grad(|x: Tensor| x.matmul(&weights.dequantize()?).square().sum(..))(x)?;
    assert!((ours - plain).abs().max(..).item::<f32>()? < 1e-5);
    Ok(())
}

#[test]
fn the_cotangents_of_windows_are_their_adjoints_at_every_size() -> Result<()> {
    let rng = &mut fastrand::Rng::with_seed(6);
    for _ in 0..if on_gpu() { 10 } else { 300 } {
        let (rank, groups, dtype) = (rng.usize(1..4), rng.usize(1..3), pick(rng, &[DType::F32, DType::F64]));
        let mut each = |most: usize| (0..rank).map(|_| rng.usize(1..=most)).collect::<Vec<_>>();
        let (kernel, stride, dilation, slack) = (each(3), each(3), each(2), each([900, 30, 6][rank - 1]));
        let lens: Vec<_> = (0..rank).map(|axis| (kernel[axis] - 1) * dilation[axis] + slack[axis]).collect();
        let [inputs, outputs] = [(); 2].map(|()| pick(rng, &[1, 3, 5, 16, 19, 70]));
        let (padding, batch): (Vec<_>, _) = (kernel.iter().map(|len| len / 2).collect(), rng.usize(1..6));
        let (stride, dilation, padding) = (&stride[..], &dilation[..], nn::Pad::Even(&padding));
        // Small integers keep every sum exact, and make ties.
        let mut whole = |shape: &[usize]| random(rng, shape, dtype).multiply(2.4).round().unwrap();
        let (x, w) = (
            whole(&[&[batch, groups * inputs], &lens[..]].concat()),
            whole(&[&[groups * outputs, inputs], &kernel[..]].concat()),
        );
        let x = if batch % 2 == 0 { x.move_axes([1], [-1]).contiguous().move_axes([-1], [1])? } else { x };
        let name = format!("{x:.0?} {kernel:?} {stride:?} {dilation:?}", x = (x.dtype(), x.layout(), w.shape()));

        let sliding = nn::Sliding { stride, padding, dilation };
        let convolve = |w: Tensor| nn::conv(&x, &w, nn::Conv { bias: None, stride, padding, dilation, groups });
        let (y, pullback) = vjp(convolve, w.clone())?;
        let (g, taps) = (whole(y.shape()), kernel.iter().product::<usize>());
        let columns = nn::unfold(&x, &kernel, sliding).reshape([
            batch as isize,
            groups as isize,
            (inputs * taps) as isize,
            -1,
        ])?;
        let expected = strida::einsum(
            "ngow,ngiw->goi",
            &[&g.reshape([batch as isize, groups as isize, outputs as isize, -1])?, &columns],
        )?;
        assert_eq!(parts(&[pullback.call(g)?]), parts(&[expected]), "{name}");

        let pool = nn::Pool { stride, padding, dilation, ..Default::default() };
        let raised = (&x + 3.0)?;
        let (y, pullback) =
            vjp(|x: Tensor| Ok([nn::max_pool(&x, &kernel, pool)?, nn::avg_pool(&x, &kernel, pool)?]), raised.clone())?;
        let [peaks, means] = [(); 2].map(|()| whole(y[0].shape()));
        let by_tap =
            |x: &Tensor, taps: usize| x.reshape([batch as isize, (groups * inputs) as isize, taps as isize, -1]);
        let winners = by_tap(&nn::unfold(&raised, &kernel, sliding)?, taps).argmax(keepdims(2));
        let shares = winners.equal(Tensor::arange(0, taps, 1, DType::I64).unsqueeze(1)).select(by_tap(&peaks, 1), 0.0)
            + by_tap(&means, 1)?;
        let expected = nn::fold(
            &shares.reshape([batch as isize, (groups * inputs * taps) as isize, -1])?,
            &lens,
            &kernel,
            sliding,
        )?;
        let ours = pullback.call([peaks, (means * taps as f64)?])?;
        assert!((ours - expected).abs().max(..).cast(DType::F64).item::<f64>()? < 1e-4, "{name}");
    }
    Ok(())
}

#[test]
fn attention_is_pulled_back_a_tile_at_a_time() -> Result<()> {
    let rng = &mut fastrand::Rng::with_seed(4);
    for (causal, queries, keys) in [(true, 300, 420), (true, 300, 100), (false, 290, 1100)] {
        let shapes =
            [vec![2, 2, queries, 4], vec![2, 1, keys, 4], vec![keys, 3], vec![2, queries, 1], vec![2, 2, queries, 3]];
        let [q, k, v, bias, g] = shapes.map(|shape| random(rng, &shape, DType::F32));
        let tiled = |[q, k, v, bias]: [Tensor; 4]| {
            nn::attention(&q, &k, &v, nn::Attention { mask: Some(&bias), causal, scale: Some(1.0) })
        };
        let whole = |[q, k, v, bias]: [Tensor; 4]| {
            let seen = Tensor::ones([queries, keys], DType::Bool).tril(if causal {
                keys as isize - queries as isize
            } else {
                keys as isize
            })?;
            let powers = seen.select((q.matmul(&k.swap_axes(-1, -2)?) + bias).exp(), 0.0)?;
            (&powers / powers.sum(keepdims(-1)).maximum(1e-30)).matmul(&v)
        };
        let (ours, theirs) = (vjp(tiled, [&q, &k, &v, &bias].map(Tensor::clone))?.1, vjp(whole, [q, k, v, bias])?.1);
        for (ours, theirs) in ours.call(g.clone())?.iter().zip(theirs.call(g)?) {
            assert!((ours - theirs).abs().max(..).item::<f32>()? < 1e-4);
        }
    }
    Ok(())
}
