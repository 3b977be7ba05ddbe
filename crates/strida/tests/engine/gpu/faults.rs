//! Errors on a GPU.

use strida::prelude::*;
use strida::{BinaryOp, Buffer, Context, ErrorKind, Result, TensorType, compile, prepare};

use super::context;

#[test]
#[ignore = "needs a GPU adapter"]
fn a_fault_reaches_every_read_of_what_depends_on_it_and_no_other() -> Result<()> {
    context().enter(|| {
        let (x, places) = (Tensor::new([[1, 2], [3, 0]])?, Tensor::new([0, -3])?);
        let cases = [
            (x.take(&places, 1), "index: index -3 is out of range for axis 1: i32[2, 2], i64[2]"),
            (x.index_add(&places, 1, 0), "index: index -3 is out of range for axis 0: i32[2, 2], i64[2, 1]"),
            (x.remainder(&x).eval(), "remainder: an integer divisor is zero: i32[2, 2], i32[2, 2]"),
            (x.pow(&places).sum(0), "pow: an integer exponent is negative: i32[2, 2], i32[2]"),
        ];
        assert_eq!(x.add(1).sum(..).item::<i64>()?, 10);
        for (result, message) in cases {
            let later = result.clone().add(1).matmul(&x.cast(result.clone()?.dtype())?)?;
            for read in [later.wait(), later.to_cpu(), later.sort(0), later.max(..).wait(), result.wait()] {
                assert_eq!(read.unwrap_err().to_string(), message);
            }
        }
        Ok(())
    })
}

#[test]
#[ignore = "needs a GPU adapter"]
fn a_sound_result_that_shares_a_pass_with_a_spoilt_one_stays_sound() -> Result<()> {
    context().enter(|| {
        let (x, far) = (Tensor::new([0, 4])?, Tensor::new([0, 2])?);
        let [divisor, term] = [x.multiply(2)?, x.multiply(3)?];
        let spoilt = [x.floor_divide(&divisor)?, (&term + x.take(&far, 0))?];
        strida::eval(&[&spoilt[0], &spoilt[1], &divisor, &term])?;
        assert!(spoilt.iter().all(|result| result.wait().is_err()));
        assert_eq!([divisor.to_vec::<i32>()?, term.to_vec()?], [[0, 8], [0, 12]]);
        Ok(())
    })
}

#[test]
#[ignore = "needs a GPU adapter"]
fn a_bad_write_in_place_is_reported_once_and_loses_nothing() -> Result<()> {
    context().enter(|| {
        let (x, far) = (Buffer::new(Tensor::new([4, 5, 6])?)?, Tensor::new([0, 3])?);
        x.write_at(at![&far], 9)?;
        x.update(BinaryOp::Add, 1)?;
        assert_eq!(x.read().wait().unwrap_err().kind(), ErrorKind::Index);
        assert_eq!(x.read().to_vec::<i32>()?, [5, 6, 7]);

        x.write_at(at![&far], x.read().take(&far, 0).add(1))?;
        assert_eq!(x.read().wait().unwrap_err().kind(), ErrorKind::Index);
        assert_eq!(x.read().to_vec::<i32>()?, [5, 6, 7]);

        x.write_at(at![&far], 9)?;
        let sorted = compile(|[x]: [Tensor; 1]| x.sort(0));
        assert_eq!(sorted.call(&[&x.read()?]).wait().unwrap_err().kind(), ErrorKind::Index);

        assert_eq!(x.update(BinaryOp::FloorDivide, x.read().subtract(6)).unwrap_err().kind(), ErrorKind::ZeroDivision);
        assert_eq!(x.read().to_vec::<i32>()?, [5, 6, 7]);
        Ok(())
    })
}

#[test]
#[ignore = "needs a GPU adapter"]
fn spoilt_values_that_are_written_in_place_are_never_shown() -> Result<()> {
    context().enter(|| {
        let spoilt = Tensor::new([2i64, 1])?.take(&Tensor::new([0, 9])?, 0)?;
        let [x, y] = [(); 2].map(|()| Buffer::new(Tensor::new([4i64, 5, 6]).unwrap()).unwrap());
        x.slice(s![..2])?.write(&spoilt)?;
        y.write_at(at![&spoilt], 50)?;
        for buffer in [x, y] {
            let doubled = buffer.read().multiply(2).eval()?;
            for read in [buffer.read().wait(), doubled.wait(), buffer.read().to_cpu(), doubled.to_device("cpu")] {
                assert!(read.unwrap_err().to_string().starts_with("index: index 9 is out of range"));
            }
            buffer.write(1)?;
            assert_eq!(buffer.read().to_vec::<i64>()?, [1; 3]);
        }
        Ok(())
    })
}

#[test]
#[ignore = "needs a GPU adapter"]
fn a_run_with_a_fault_leaves_none_to_the_next() -> Result<()> {
    context().enter(|| {
        let function = |[x, places]: [Tensor; 2]| {
            x.take(&places, 0).cumulative_sum(0).floor_divide(&places).flip([0]).cumulative_sum(0)
        };
        let [x, good, far, zero] = [[4i64, 6], [1, 1], [1, 2], [1, 0]].map(|values| Tensor::new(values).unwrap());
        let (compiled, kernel) = (compile(function), prepare([&x, &good].map(TensorType::of), function)?);
        let mut output = Tensor::zeros([2], DType::I64)?;
        for (bad, kind) in [(&far, ErrorKind::Index), (&zero, ErrorKind::ZeroDivision)] {
            assert_eq!(compiled.call(&[&x, bad]).wait().unwrap_err().kind(), kind);
            assert_eq!(compiled.call(&[&x, &good]).to_vec::<i64>()?, [12, 18]);
            assert_eq!(kernel.run_into(&[&x, bad], &mut output).and_then(|()| output.wait()).unwrap_err().kind(), kind);
            kernel.run_into(&[&x, &good], &mut output)?;
            assert_eq!(output.to_vec::<i64>()?, [12, 18]);
        }
        Ok(())
    })
}

#[test]
#[ignore = "needs a GPU adapter"]
fn a_fault_outlasts_a_long_run_that_never_reads() -> Result<()> {
    context().enter(|| {
        let (mut x, swap) = (Tensor::new([1, 2])?, Tensor::new([1i64, 0])?);
        for step in 0..6000 {
            x = x.take(&if step == 10 { swap.add(1)? } else { swap.clone() }, 0)?;
        }
        assert_eq!(x.wait().unwrap_err().kind(), ErrorKind::Index);
        Ok(())
    })
}

#[test]
#[ignore = "needs a GPU adapter"]
fn what_a_gpu_cannot_do_is_refused_by_name() -> Result<()> {
    let here = Context::default().enter(|| Tensor::ones([2], DType::F32))?;
    let there = here.to_gpu()?;
    let message = |result: Result<Tensor>| result.map_err(|error| (error.kind(), error.to_string())).unwrap_err();
    for (result, start) in [
        (&there + &here, "add: the operands are on gpu and on cpu"),
        (here.matmul(&there), "matmul: the operands are on cpu and on gpu"),
        (there.map_elements(|x: f32| x), "map_elements: a closure runs only on the CPU"),
        (there.as_slice::<f32>().map(|_| here.clone()), "as_slice: the tensor is on gpu; call `to_cpu` first"),
        (here.to_device("gpu:999"), "to_device: there is no gpu:999"),
        (here.to_device("cuda"), "to_device: expected \"cpu\", \"gpu\" or \"gpu:N\", not \"cuda\""),
    ] {
        let (kind, text) = message(result);
        assert!(kind == ErrorKind::Device && text.starts_with(start), "{text}");
    }
    assert_eq!(&strida::devices()[..2], ["cpu", "gpu"]);
    assert_eq!(Context::named("gpu:0")?, Context::named("gpu")?);
    Ok(())
}
