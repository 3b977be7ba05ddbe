defmodule Strida.Error do
  @moduledoc """
  What an operation raises, or returns in `{:error, error}`, when it refuses its input.

  The message names the operation, what was expected, and the operands' types and shapes. The `kind` is one of:

  | Kind | Meaning |
  |---|---|
  | `:argument` | A term of the wrong sort, such as a negative length or an unknown type |
  | `:shape` | Shapes that do not fit together, a binary of the wrong size, or a size too large to address |
  | `:axis`, `:index` | One that is out of range |
  | `:type` | A type that the operation does not take |
  | `:value` | A value that it does not take |
  | `:freed` | A tensor that has been freed |
  | `:overflow` | An integer that does not fit the tensor's type |
  | `:zero_division` | An integer divisor of zero |
  | `:linalg` | A matrix that is singular, not positive definite or not finite |
  | `:memory` | Memory that the system refused |
  | `:device` | No such device, operands on different ones, or something that one cannot do |
  | `:not_found`, `:io`, `:format` | A file that is missing, cannot be read or written, or is damaged |
  """

  defexception [:kind, :message]

  @type kind ::
          :argument
          | :shape
          | :axis
          | :index
          | :type
          | :value
          | :freed
          | :overflow
          | :zero_division
          | :linalg
          | :memory
          | :device
          | :not_found
          | :io
          | :format

  @type t :: %__MODULE__{kind: kind, message: String.t()}
end
