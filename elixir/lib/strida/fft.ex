defmodule Strida.FFT do
  @moduledoc """
  Fourier transforms of any length, over any axes.

      iex> Strida.FFT.rfft(Strida.tensor([1.0, 2.0, 3.0, 4.0])) |> Strida.to_list()
      [{10.0, 0.0}, {-2.0, 2.0}, {-2.0, 0.0}]

  A transform runs over an axis, by default the last; a list of them; or `nil` for all. Its options are:

    * `:lengths`, the number of points along each axis, or `nil` to infer it. The operand is cropped, or goes on with zeros.
    * `:scaling`, the direction that divides by the number of points: `:backward`, the default, `:forward`, `:ortho` for
      its square root in both, or `:none`.
  """

  import Strida.Native, only: [call!: 2, options: 2]

  for {name, doc} <- [
        fft: "The spectrum of real or complex values.",
        ifft: "The inverse of `fft/3`.",
        rfft: "The spectrum of real values, with only the first `div(n, 2) + 1` bins along the last of the axes.",
        irfft: "The inverse of `rfft/3`. Lengths are those of the result, and the last is even unless it is given.",
        hfft: "The real spectrum of a Hermitian signal, given its first half. Lengths are as for `irfft/3`.",
        ihfft: "The inverse of `hfft/3`."
      ] do
    @doc doc
    @spec unquote(name)(Strida.t(), Strida.axes(), keyword) :: Strida.t()
    def unquote(name)(x, axes \\ -1, options \\ []) do
      call!(unquote(name), [x, axes | options(options, lengths: nil, scaling: :backward)])
    end
  end

  @doc "Moves frequency zero to the middle of `axes`."
  @spec fftshift(Strida.t(), Strida.axes()) :: Strida.t()
  def fftshift(x, axes \\ nil), do: call!(:fftshift, [x, axes, false])

  @doc "The inverse of `fftshift/2`."
  @spec ifftshift(Strida.t(), Strida.axes()) :: Strida.t()
  def ifftshift(x, axes \\ nil), do: call!(:ifftshift, [x, axes, false])

  @doc "The frequency of each bin of `fft/3`, for `length` points that are `spacing` apart."
  @spec fftfreq(pos_integer, number, Strida.type()) :: Strida.t()
  def fftfreq(length, spacing \\ 1.0, type \\ :f32), do: call!(:fftfreq, [length, spacing, type])

  @doc "The frequency of each bin of `rfft/3`."
  @spec rfftfreq(pos_integer, number, Strida.type()) :: Strida.t()
  def rfftfreq(length, spacing \\ 1.0, type \\ :f32), do: call!(:rfftfreq, [length, spacing, type])
end
