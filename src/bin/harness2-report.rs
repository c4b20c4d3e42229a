mod shim;

use shim::main;
