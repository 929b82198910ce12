//! A conveyor belt as a runner. Start it with `cargo run --example conveyor`, and then:
//!
//! ```sh
//! echo '{"steps": [{"id": "go", "capability": "advance", "inputs": {"metres": 3}}]}' | reins run - --wait
//! ```

use std::time::Duration;

use reins::{Call, Capability, DispatchError, Dispatcher, Runner};
use serde_json::{Value, json};

const METRES_PER_SECOND: f64 = 0.5;

struct Conveyor;

impl Dispatcher for Conveyor {
    async fn call(&self, call: Call) -> Result<Value, DispatchError> {
        let metres = call.inputs.get("metres").and_then(Value::as_f64).ok_or("no `metres`")?;
        let time = Duration::try_from_secs_f64(metres / METRES_PER_SECOND)?;
        println!("{}: motor on", call.robot_id);
        // A cancel or a halt drops this future during the sleep, and reins then calls `stop`.
        tokio::time::sleep(time).await;
        println!("{}: motor off", call.robot_id);
        Ok(json!({"moved": metres}))
    }

    async fn stop(&self, robot_id: &str) -> Result<String, DispatchError> {
        println!("{robot_id}: motor off");
        Ok("motor switched off".into())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<()> {
    let advance = Capability::new("advance").input("metres", "number").output("moved", "number");
    Runner::new("conveyor").robot("belt").capability(advance.interruptible()).serve(Conveyor).await
}
