console.log(`The JavaScript action sees ${process.env.CUDA_VISIBLE_DEVICES}.`);
