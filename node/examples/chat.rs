// Three players on loopback. Each says hello and prints what the others said.
use laglab_node::{Config, Error, Event, Mode, Session};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let config = Config::new(Mode::Adaptive, "a long secret that the players share");
    let host = Session::host(([127, 0, 0, 1], 0).into(), config.clone()).await?;
    let second = Session::join(host.local_addr(), config.clone()).await?;
    let third = Session::join(host.local_addr(), config).await?;
    let mut players = [host, second, third];

    for player in &mut players {
        let mut others = 0;
        while others < 2 {
            others += u32::from(matches!(player.next_event().await?, Event::Joined(_)));
        }
    }
    for player in &players {
        player.send(format!("hello from {}", player.id())).await?;
    }
    for player in &mut players {
        for _ in 0..2 {
            let message = player.recv().await?;
            let text = String::from_utf8_lossy(&message.payload);
            println!("{} got {text:?} through {:?}", player.id(), message.via);
        }
    }
    for player in players {
        player.leave().await?;
    }
    Ok(())
}
