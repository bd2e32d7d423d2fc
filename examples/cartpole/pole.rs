//! A pole hinged on a cart (Barto, Sutton and Anderson, 1983), with the constants of `CartPole-v1`.

use rand::Rng;

/// The cart's position and speed, and the pole's angle and angular speed.
pub type State = [f32; 4];

/// An episode that lasts this many steps is won.
pub const LONGEST: usize = 500;

const GRAVITY: f32 = 9.8;
const POLE_MASS: f32 = 0.1;
const TOTAL_MASS: f32 = 1.1;
const HALF_LENGTH: f32 = 0.5;
const FORCE: f32 = 10.0;
const SECONDS_A_STEP: f32 = 0.02;

pub fn start(rng: &mut impl Rng) -> State {
    std::array::from_fn(|_| rng.random_range(-0.05..0.05))
}

/// The state after pushing the cart to the left (action 0) or to the right (action 1).
pub fn push(state: State, action: usize) -> State {
    let [_, speed, angle, spin] = state;
    let (sin, cos) = angle.sin_cos();
    let force = [-FORCE, FORCE][action];
    let thrust = (force + POLE_MASS * HALF_LENGTH * spin * spin * sin) / TOTAL_MASS;
    let spin_up = (GRAVITY * sin - cos * thrust)
        / (HALF_LENGTH * (4.0 / 3.0 - POLE_MASS * cos * cos / TOTAL_MASS));
    let speed_up = thrust - POLE_MASS * HALF_LENGTH * spin_up * cos / TOTAL_MASS;
    let rates = [speed, speed_up, spin, spin_up];
    std::array::from_fn(|i| state[i] + SECONDS_A_STEP * rates[i])
}

/// Whether the cart has left the track or the pole leans too far.
pub fn has_failed([position, _, angle, _]: State) -> bool {
    position.abs() > 2.4 || angle.abs() > 12_f32.to_radians()
}
