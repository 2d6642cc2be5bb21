! A column model that takes its tendencies from an emulator, and asks how its mean heating responds
! to the state: the product of the Jacobian's transpose with the weights of that mean.
!
! usage: column EMULATOR.onnx RESULTS
program column
  use, intrinsic :: iso_fortran_env, only: real64
  use quern
  implicit none

  ! As in many climate codes, a chunk has room for more columns than it holds.
  integer, parameter :: room = 48, columns = 37, fields = 12, levels = 60, rates = 5
  real(real64), target :: state(room, levels, fields), sensitivity(room, levels, fields)
  real(real64), target :: tendency(room, levels, rates), weight(room, levels, rates)
  type(quern_model) :: emulator, adjoint
  character(len=1024) :: file, results
  integer :: i, k, f, unit

  if (command_argument_count() /= 2) error stop "usage: column EMULATOR.onnx RESULTS"
  call get_command_argument(1, file)
  call get_command_argument(2, results)

  call emulator%load(file, type=quern_double)
  call emulator%differentiate(adjoint, of=["tendency"], wrt=["state"])

  do concurrent(i=1:columns, k=1:levels, f=1:fields)
    state(i, k, f) = cos(0.1_real64*i*f)*exp(-real(k, real64)/(10*f))
  end do
  weight = 0
  weight(:, :, 1) = 1.0_real64/(columns*levels)

  call adjoint%run([quern_tensor("state", state(:columns, :, :)), &
                    quern_tensor("grad_tendency", weight(:columns, :, :))], &
                   [quern_tensor("tendency", tendency(:columns, :, :)), &
                    quern_tensor("grad_state", sensitivity(:columns, :, :))])

  print '(a, es14.6)', "mean heating:", sum(weight(:columns, :, :)*tendency(:columns, :, :))
  print '(a, i0)', "it responds most to level ", maxloc(sum(sum(sensitivity(:columns, :, :)**2, 3), 1))

  open (newunit=unit, file=results, access="stream", status="replace")
  write (unit) state(:columns, :, :), tendency(:columns, :, :), sensitivity(:columns, :, :)
  close (unit)
  call adjoint%free()
  call emulator%free()
end program
