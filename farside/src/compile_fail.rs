//! Mistakes that must not compile. Each is a small change to this program, which does:
//!
//! ```
//! # farside::run(|world| {
//! let window = farside::Window::<u64>::allocate(world, 1)?;
//! let (view, epoch) = (window.local(), window.lock_all()?);
//! let target = epoch.at(0);
//! let values = vec![1];
//! let pending = target.start_put(0, values)?;
//! target.compare_and_swap(0, 1, 2)?;
//! pending.wait()?;
//! epoch.unlock()?;
//! view.get(0)?;
//! window.free()
//! # }).unwrap();
//! ```
//!
//! An operation with no epoch:
//!
//! ```compile_fail,E0599
//! fn wrong(window: farside::Window<u64>) {
//!     window.at(0).put(0, &[1]);
//! }
//! ```
//!
//! An operation after its epoch:
//!
//! ```compile_fail,E0505
//! fn wrong(epoch: farside::AllLocked<u64>) {
//!     let target = epoch.at(0);
//!     epoch.unlock();
//!     target.put(0, &[1]);
//! }
//! ```
//!
//! A target taken out of its lock:
//!
//! ```compile_fail,E0507
//! fn wrong<'w>(locked: farside::Locked<'w, u64>) -> farside::Target<'w, u64> {
//!     *locked
//! }
//! ```
//!
//! A flush in an epoch that has none:
//!
//! ```compile_fail,E0599
//! fn wrong(epoch: farside::Fenced<u64>) {
//!     epoch.flush(0);
//! }
//! ```
//!
//! A window freed during an epoch:
//!
//! ```compile_fail,E0505
//! fn wrong(window: farside::Window<u64>) {
//!     let epoch = window.lock_all();
//!     window.free();
//! }
//! ```
//!
//! A view that outlives its window:
//!
//! ```compile_fail,E0505
//! fn wrong(window: farside::Window<u64>) {
//!     let view = window.local();
//!     window.free();
//!     view.get(0);
//! }
//! ```
//!
//! A buffer used while its operation is under way:
//!
//! ```compile_fail,E0382
//! fn wrong(target: farside::Target<u64>, values: Vec<u64>) {
//!     let pending = target.start_get(0, values);
//!     println!("{}", values[0]);
//! }
//! ```
//!
//! Elements that some bytes are no value of:
//!
//! ```compile_fail,E0599
//! fn wrong(world: &farside::Comm) {
//!     farside::Window::<bool>::allocate(world, 1);
//! }
//! ```
//!
//! A word window of anything but 64-bit integers:
//!
//! ```compile_fail,E0599
//! fn wrong(world: &farside::Comm) {
//!     farside::Window::<u32>::words(world, 1);
//! }
//! ```
//!
//! Compare-and-swap of a float:
//!
//! ```compile_fail,E0599
//! fn wrong(target: farside::Target<f64>) {
//!     target.compare_and_swap(0, 1.0, 2.0);
//! }
//! ```
//!
//! An index into a dynamic window:
//!
//! ```compile_fail,E0308
//! fn wrong(window: farside::DynamicWindow<u64>) {
//!     window.lock(0).unwrap().put(0, &[1]);
//! }
//! ```
